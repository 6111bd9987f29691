#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace gradfit {

/// Whether `byte` is a UTF-8 continuation byte.
inline bool is_continuation_byte(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

/// Like `escape_for_terminal`, but replaces C0 control characters with spaces, so the result is one
/// line.
std::string make_printable(std::string_view text);

/// Formats user-supplied `text` for a message: escaped, quoted, and truncated to 60 bytes.
std::string quote(std::string_view text);

/// Quotes and joins the first 12 `names` (or those at `indices`), and appends a count of the rest.
std::string quote_list(std::span<const std::string> names);
std::string quote_list(std::span<const std::string> names, std::span<const std::size_t> indices);

/// Returns the canonical text of a numeric class label, so that `+1` and `1.0` are both `1`.
std::string format_class_label(double value);

/// Formats `count` with the singular or plural of `noun`: "1 row" or "2 rows".
std::string format_count(std::size_t count, std::string_view noun);

/// Returns `text` without leading and trailing spaces, tabs and carriage returns.
inline std::string_view trim(std::string_view text) {
  const auto is_whitespace = [](char character) {
    return character == ' ' || character == '\t' || character == '\r';
  };
  while (!text.empty() && is_whitespace(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_whitespace(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace gradfit
