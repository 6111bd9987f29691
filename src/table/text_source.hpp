#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gradfit/source.hpp"
#include "table/byte_source.hpp"
#include "table/decoder.hpp"

namespace gradfit::table {

/// A file, standard input or bytes in memory, read once sequentially as UTF-8 text whose lines end
/// in `\n` or `\r\n`. Only a few chunks are in memory at a time.
class TextSource {
 public:
  /// Given text that starts with a record, returns the size of its complete records.
  using BoundaryFinder = std::function<std::size_t(std::string_view)>;

  TextSource(const Source& source, const std::optional<std::string>& encoding,
             const ThreadPool& thread_pool);

  [[nodiscard]] const std::string& get_name() const { return name_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }
  /// Returns the first complete lines, for format detection. Valid until `skip_bytes` or
  /// `read_chunk`.
  [[nodiscard]] std::string_view peek_first_lines() const;
  void skip_bytes(std::size_t byte_count) { text_.erase(0, byte_count); }
  /// Returns the next chunk of complete records, which ends with `\n`. Returns an empty string at a
  /// record longer than `max_line_bytes`, and `std::nullopt` at the end of the input.
  std::optional<std::string> read_chunk(const BoundaryFinder& find_boundary);

 private:
  void check_is_text() const;
  void read_bytes(std::string& bytes, std::size_t byte_count);
  void read_text(std::size_t byte_count);
  void normalize_line_ends(std::size_t start);

  std::string name_;
  std::optional<ByteSource> file_;
  std::string_view memory_;  ///< The unread bytes, if there is no file.
  bool has_ended_ = false;
  std::optional<Decoder> decoder_;
  std::string undecoded_;
  std::size_t decoded_line_count_ = 0;
  std::string text_;
};

}  // namespace gradfit::table
