#pragma once

#include <fast_float/fast_float.h>

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gradfit::table {

/// When passed as the decimal separator, it prevents any number with a separator from parsing.
constexpr char no_decimal_separator = '\x7F';

/// Parses a finite number at `begin` into `number`. Returns its end, or null if there is none.
inline const char* scan_number(const char* begin, const char* end, char decimal, double& number) {
  if (end - begin > 1 && begin[0] == '+' && begin[1] != '-') ++begin;
  const fast_float::parse_options format(fast_float::chars_format::general, decimal);
  const auto result = fast_float::from_chars_advanced(begin, end, number, format);
  // Newer versions of fast_float report underflow as an error, but the result 0 is correct.
  return result.ec != std::errc::invalid_argument && std::isfinite(number) ? result.ptr : nullptr;
}

inline bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Whether `text` starts with a 0 that another digit follows, as `007` does.
inline bool is_zero_padded(std::string_view text) {
  // Both tests are evaluated, because a branch on the first digit alone would be mispredicted.
  return text.size() > 1 &&
         (static_cast<int>(text[0] == '0') & static_cast<int>(is_digit(text[1]))) != 0;
}

/// Whether `number` is so large that distinct integers may have been rounded to it.
inline bool may_be_rounded_integer(double number) { return std::abs(number) >= 0x1p53; }

/// Returns the number if all of `text` is a plain number: finite, without grouping or a unit.
std::optional<double> parse_plain_number(std::string_view text, char decimal = '.');

/// Whether `text` is infinity, or too large for a double.
bool is_infinite(std::string_view text);

/// A number that may have thousands separators, a percent or currency sign, or accounting
/// parentheses for a negative value.
struct FormattedNumber {
  static constexpr std::uint8_t percent = 1;

  /// The value under each decimal separator. `1,234` has both, and they differ.
  std::optional<double> point_value;
  std::optional<double> comma_value;
  std::uint8_t unit = 0;  ///< 0 for none, `percent`, or a larger code for a currency.
};

/// Returns the symbol of a nonzero `FormattedNumber::unit`.
std::string_view get_unit_name(std::uint8_t unit);

/// `text` is a result of `normalize_text`. Both values are unset if it is not a number.
FormattedNumber parse_formatted_number(std::string_view text);

}  // namespace gradfit::table
