#include "table/text_source.hpp"

#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "core/unicode.hpp"
#include "table/limits.hpp"

namespace gradfit::table {
namespace {

/// A chunk and its parsed numbers fit in one core's L2 cache.
constexpr std::size_t chunk_size = 256 << 10;

/// Returns the encoding that a byte order mark (BOM) indicates. iconv reads the byte order from the
/// BOM itself.
std::optional<std::string> detect_bom_encoding(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
  return std::nullopt;
}

/// Throws `Error` if `bytes` are the magic number of Parquet, a zip archive or a workbook.
void check_signature(std::string_view bytes, const std::string& file_name) {
  const bool is_workbook = bytes == "PK\x03\x04" || bytes == "\xD0\xCF\x11\xE0";
  if (bytes != "PAR1" && !is_workbook) return;
  fail(
      "{}: this is {}, not text; save it as CSV, or give its path to the gradfit command that the "
      "Python package installs (`pip install .` in gradfit's source)",
      file_name, is_workbook ? "a workbook or a zip archive" : "Parquet");
}

}  // namespace

TextSource::TextSource(const Source& source, const std::optional<std::string>& encoding,
                       const ThreadPool& thread_pool)
    : name_(source.name) {
  if (const auto* path = std::get_if<std::filesystem::path>(&source.content)) {
    file_.emplace(*path, name_, thread_pool);
  } else {
    memory_ = std::get<std::string_view>(source.content);
  }
  constexpr std::size_t max_bom_size = 4;
  constexpr std::string_view utf8_bom = "\xEF\xBB\xBF";
  read_bytes(undecoded_, max_bom_size);
  const std::string signature = undecoded_;
  const std::optional<std::string> bom_encoding = detect_bom_encoding(undecoded_);
  if (undecoded_.starts_with(utf8_bom)) {
    undecoded_.erase(0, utf8_bom.size());
  } else if (bom_encoding || encoding) {
    decoder_.emplace(bom_encoding ? *bom_encoding : *encoding);
  }
  if (!decoder_) text_ = std::exchange(undecoded_, {});
  read_text(chunk_size);
  // Only binary data is checked, because a CSV header may start with PAR1.
  if (text_.contains('\0')) check_signature(signature, name_);
  normalize_line_ends(0);
  constexpr std::ptrdiff_t min_line_count = 8;  // A title, a header and some rows.
  check_is_text();
  while (!has_ended_ && std::ranges::count(text_, '\n') < min_line_count &&
         text_.size() <= max_line_bytes) {
    read_text(std::min(text_.size(), max_line_bytes - text_.size()) + 1);
  }
  const auto line_count = std::ranges::count(text_, '\n');
  if (!has_ended_ && line_count < 2)
    fail("{}, line {}: {}", name_, line_count + 1, format_line_limit_error());
  if (text_.find_first_not_of(" \t\r\n") == std::string::npos && has_ended_) {
    fail("{}: the file is empty; give a table or a LIBSVM file with rows of data", name_);
  }
}

/// Throws `Error` if the text contains NUL bytes, unless it is UTF-8 and they follow the first
/// line. Some exports pad their cells with NUL, but not their header.
void TextSource::check_is_text() const {
  const std::size_t nul = text_.find('\0');
  if (nul == std::string::npos || (nul > text_.find('\n') && is_utf8(peek_first_lines()))) return;
  fail(
      "{}: this is not a text file; decompress it if it is compressed other than by gzip, or save "
      "it as CSV, or if it is UTF-16 add @encoding(utf-16le)",
      name_);
}

void TextSource::read_bytes(std::string& bytes, std::size_t byte_count) {
  if (!file_) {
    has_ended_ = memory_.size() < byte_count;
    bytes += memory_.substr(0, byte_count);
    return memory_.remove_prefix(std::min(byte_count, memory_.size()));
  }
  const std::size_t old_size = bytes.size();
  bytes.resize(old_size + byte_count);
  const std::size_t read_count = file_->read({bytes.data() + old_size, byte_count});
  bytes.resize(old_size + read_count);
  has_ended_ = read_count < byte_count;
}

void TextSource::read_text(std::size_t byte_count) {
  const std::size_t old_size = text_.size();
  read_bytes(decoder_ ? undecoded_ : text_, byte_count);
  if (decoder_) {
    const bool is_valid = decoder_->decode(undecoded_, text_);
    if (has_ended_) decoder_->flush(text_);
    decoded_line_count_ += std::ranges::count(std::string_view(text_).substr(old_size), '\n');
    if (!is_valid || (has_ended_ && !undecoded_.empty())) {
      fail("{}, line {}: the bytes do not decode; name the file's encoding with @encoding", name_,
           decoded_line_count_ + 1);
    }
  }
  normalize_line_ends(old_size == 0 ? 0 : old_size - 1);
}

/// Terminates the last line, and replaces each lone `\r` from offset `start` on with `\n`.
void TextSource::normalize_line_ends(std::size_t start) {
  if (has_ended_ && text_.ends_with('\x1A')) text_.pop_back();  // The DOS end-of-file marker.
  if (has_ended_ && !text_.empty() && text_.back() != '\n') text_ += '\n';
  for (std::size_t offset = text_.find('\r', start); offset < text_.size() - 1;
       offset = text_.find('\r', offset + 1)) {
    if (text_[offset + 1] != '\n') text_[offset] = '\n';
  }
}

std::string_view TextSource::peek_first_lines() const {
  return std::string_view(text_).substr(0, text_.rfind('\n') + 1);
}

std::optional<std::string> TextSource::read_chunk(const BoundaryFinder& find_boundary) {
  while (!has_ended_) {
    // Doubling keeps the time linear for a record of any length.
    const std::size_t remaining_capacity =
        max_line_bytes + 1 - std::min(text_.size(), max_line_bytes);
    read_text(std::min(remaining_capacity, std::max(chunk_size, text_.size())));
    const std::size_t size = has_ended_ ? 0 : find_boundary(text_);
    if (size == 0 && !has_ended_ && text_.size() > max_line_bytes) {
      has_ended_ = true;
      text_.clear();
      return "";
    }
    if (size == 0) continue;
    std::string chunk = std::exchange(text_, text_.substr(size));
    chunk.resize(size);
    return chunk;
  }
  if (text_.empty()) return std::nullopt;
  return std::exchange(text_, {});
}

}  // namespace gradfit::table
