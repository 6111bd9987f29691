#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "table/values/numbers.hpp"

namespace gradfit::table {

constexpr std::string_view unclosed_quote_message =
    "a quoted cell does not end with its quote; close it, and double any quote inside it";

/// Splits `text`, which ends with a line break, into cells as in RFC 4180, but with any
/// `separator`, and trims the cells. A space as the separator matches any run of whitespace.
class CellScanner {
 public:
  CellScanner(std::string_view text, char separator)
      : begin_(text.data()), cursor_(begin_), end_(begin_ + text.size()), separator_(separator) {}

  [[nodiscard]] bool has_record() const { return cursor_ < end_; }
  /// Whether the most recently read cell ended its record.
  [[nodiscard]] bool is_at_record_end() const { return is_at_record_end_; }
  /// Whether the most recent `read_cell` read a quoted cell.
  [[nodiscard]] bool was_quoted() const { return was_quoted_; }
  [[nodiscard]] std::size_t get_line_count() const { return line_count_; }
  [[nodiscard]] std::size_t get_byte_offset() const { return cursor_ - begin_; }

  /// Returns the next cell, valid until the next call. Throws `ParseError` at an unclosed quote.
  std::string_view read_cell();

  /// Skips the next line if it equals `line`, including the line break. Returns whether it did.
  bool skip_line(std::string_view line) {
    if (line.empty() || *cursor_ != line[0] || !std::string_view(cursor_, end_).starts_with(line))
      return false;
    cursor_ += line.size();
    ++line_count_;
    return true;
  }

  /// The fast path: reads the next cell if it is an unquoted plain number, and returns whether it
  /// did. A number with leading zeros is not read, because it may be a code.
  bool try_read_number(char decimal, double& number) {
    const char* first = skip_whitespace(cursor_);
    if (is_zero_padded({first, end_})) return false;
    const char* number_end = scan_number(first, end_, decimal, number);
    return number_end != nullptr && finish_cell(number_end);
  }

 private:
  [[nodiscard]] bool is_whitespace(char character) const {
    return character == ' ' || character == '\r' || (character == '\t' && separator_ != '\t');
  }

  [[nodiscard]] const char* skip_whitespace(const char* start) const {
    while (is_whitespace(*start)) ++start;
    return start;
  }

  /// Advances past the separator or line break at `start`. Returns false, without advancing, if
  /// there is none.
  bool finish_cell(const char* start) {
    const char* next = skip_whitespace(start);
    is_at_record_end_ = *next == '\n';
    if (is_at_record_end_ || *next == separator_) {
      line_count_ += is_at_record_end_ ? 1 : 0;
      cursor_ = next + 1;
      return true;
    }
    if (separator_ != ' ' || next == start) return false;
    cursor_ = next;
    return true;
  }

  std::string_view read_quoted_cell(const char* start);

  const char* begin_;
  const char* cursor_;
  const char* end_;
  char separator_;
  bool is_at_record_end_ = false;
  bool was_quoted_ = false;
  std::size_t line_count_ = 0;
  std::string unquoted_;
};

/// Returns the offset after the last complete record of `text`. A line break inside quotes does not
/// end a record.
std::size_t find_last_record_end(std::string_view text, char separator);

}  // namespace gradfit::table
