#include "table/csv/cell_scanner.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "table/parse_error.hpp"

namespace gradfit::table {
namespace {

constexpr std::size_t not_found = std::string_view::npos;

/// Returns the offset of the quote that closes a cell opened before `start`. A doubled quote is an
/// escaped one.
std::size_t find_closing_quote(std::string_view text, std::size_t start) {
  std::size_t offset = text.find('"', start);
  while (offset != not_found && offset + 1 < text.size() && text[offset + 1] == '"')
    offset = text.find('"', offset + 2);
  return offset;
}

/// Whether the quote at offset `quote` starts a cell. One inside a cell, such as an inch mark, is
/// literal text.
bool is_opening_quote(std::string_view text, std::size_t quote, char separator) {
  for (std::size_t offset = quote; offset-- > 0;) {
    const char character = text[offset];
    if (character == separator || character == '\n' || (character == '\t' && separator == ' '))
      return true;
    if (character != ' ' && character != '\t') return false;
  }
  return true;
}

}  // namespace

std::string_view CellScanner::read_cell() {
  const char* first = skip_whitespace(cursor_);
  was_quoted_ = *first == '"';
  if (was_quoted_) return read_quoted_cell(first + 1);
  const char* last = first;
  while (*last != separator_ && *last != '\n' && !(separator_ == ' ' && *last == '\t')) ++last;
  finish_cell(last);
  return trim({first, last});
}

std::string_view CellScanner::read_quoted_cell(const char* start) {
  const std::string_view remaining(start, end_);
  const std::size_t closing_quote = find_closing_quote(remaining, 0);
  if (closing_quote == not_found || !finish_cell(start + closing_quote + 1))
    throw ParseError("", "{}", unclosed_quote_message);
  const std::string_view content = remaining.substr(0, closing_quote);
  line_count_ += std::ranges::count(content, '\n');
  if (content.find('"') == not_found) return trim(content);
  unquoted_.clear();
  for (std::size_t offset = 0; offset < closing_quote; ++offset) {
    unquoted_ += remaining[offset];
    if (remaining[offset] == '"') ++offset;
  }
  return trim(unquoted_);
}

std::size_t find_last_record_end(std::string_view text, char separator) {
  std::size_t record_end = 0;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t quote = text.find('"', start);
    const std::size_t line_end = text.substr(start, quote - start).rfind('\n');
    if (line_end != not_found) record_end = start + line_end + 1;
    if (quote == not_found) break;
    const std::size_t last =
        is_opening_quote(text, quote, separator) ? find_closing_quote(text, quote + 1) : quote;
    if (last == not_found) break;
    start = last + 1;
  }
  return record_end;
}

}  // namespace gradfit::table
