#include "table/values/numbers.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace gradfit::table {
namespace {

struct UnitSymbol {
  std::string_view text;
  std::uint8_t unit;
};

/// All symbols of one currency share a unit code, and the first is its name. All dollars and pesos
/// count as one currency.
// clang-format off
constexpr auto unit_symbols = std::to_array<UnitSymbol>({
    {"%", FormattedNumber::percent},
    {"$", 2}, {"usd", 2}, {"us$", 2}, {"a$", 2}, {"au$", 2}, {"c$", 2}, {"ca$", 2}, {"hk$", 2},
    {"nz$", 2}, {"s$", 2}, {"mx$", 2}, {"r$", 2}, {"€", 3}, {"eur", 3}, {"£", 4}, {"gbp", 4},
    {"¥", 5}, {"元", 5}, {"円", 5}, {"₹", 6}, {"rs.", 6}, {"kr.", 7}, {"kr", 7}, {"₩", 8}, {"₽", 9},
    {"₺", 10}, {"₪", 11}, {"₫", 12}, {"฿", 13}, {"₱", 14}, {"₦", 15}, {"₴", 16}, {"zł", 17},
    {"kč", 18}, {"chf", 19}});
// clang-format on

/// A formatted number from which the sign and the unit symbol are stripped.
struct StrippedNumber {
  std::string_view digits;
  bool is_negative = false;
  std::uint8_t unit = 0;

  void trim_spaces() {
    if (digits.starts_with(' ')) digits.remove_prefix(1);
    if (digits.ends_with(' ')) digits.remove_suffix(1);
  }

  bool strip_sign() {
    const bool has_parentheses = digits.starts_with('(') && digits.ends_with(')');
    const bool has_sign = digits.size() > 1 && (digits[0] == '-' || digits[0] == '+');
    if (!has_parentheses && !has_sign) return false;
    is_negative = digits[0] != '+';
    digits = digits.substr(1, digits.size() - (has_parentheses ? 2 : 1));
    trim_spaces();
    return true;
  }

  void strip_unit_symbol() {
    if (digits.empty() || (is_digit(digits.front()) && is_digit(digits.back()))) return;
    for (const auto& [text, symbol_unit] : unit_symbols) {
      const bool is_prefix = digits.front() == text.front() && digits.starts_with(text);
      if (!is_prefix && !(digits.back() == text.back() && digits.ends_with(text))) continue;
      digits = digits.substr(is_prefix ? text.size() : 0, digits.size() - text.size());
      unit = symbol_unit;
      return trim_spaces();
    }
  }
};

/// Copies `digits` to `plain` without thousands separators. Returns false unless they separate
/// groups of three digits, or of two before the last group as in the Indian system.
bool remove_grouping(std::string_view digits, char decimal, std::string& plain) {
  const auto count_digits_at = [&](std::size_t offset) {
    return std::find_if_not(digits.begin() + offset, digits.end(), is_digit) - digits.begin() -
           offset;
  };
  std::size_t offset = count_digits_at(0);
  plain.assign(digits.substr(0, offset));
  const char separator = offset < digits.size() ? digits[offset] : decimal;
  if (separator != decimal &&
      (separator == '.' || separator == ',' || separator == ' ' || separator == '\'')) {
    if (offset == 0 || offset > 3 || digits[0] == '0') return false;
    std::size_t group_size = 0;
    for (; offset < digits.size() && digits[offset] == separator; offset += 1 + group_size) {
      const bool allows_two_digits = separator == ',' && group_size != 3 && count_digits_at(0) < 3;
      group_size = count_digits_at(offset + 1);
      if (group_size != 3 && !(group_size == 2 && allows_two_digits)) return false;
      plain += digits.substr(offset + 1, group_size);
    }
    if (group_size != 3) return false;
  }
  plain += digits.substr(offset);
  return !plain.ends_with(',');  // A trailing comma is more likely punctuation.
}

std::optional<double> parse_stripped_number(const StrippedNumber& stripped, char decimal) {
  std::string plain;
  if (!remove_grouping(stripped.digits, decimal, plain)) return std::nullopt;
  // Parsed with the exponent, 12.3% is the same double as 0.123.
  if (stripped.unit == FormattedNumber::percent) plain += "e-2";
  const std::optional<double> magnitude = parse_plain_number(plain, decimal);
  return magnitude && stripped.is_negative ? -*magnitude : magnitude;
}

}  // namespace

std::optional<double> parse_plain_number(std::string_view text, char decimal) {
  double number = 0;
  const char* end = text.data() + text.size();
  if (text.empty() || scan_number(text.data(), end, decimal, number) != end) return std::nullopt;
  return number;
}

bool is_infinite(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const char* end = text.data() + text.size();
  return fast_float::from_chars(text.data(), end, number).ptr == end && std::isinf(number);
}

std::string_view get_unit_name(std::uint8_t unit) {
  return std::ranges::find(unit_symbols, unit, &UnitSymbol::unit)->text;
}

FormattedNumber parse_formatted_number(std::string_view text) {
  StrippedNumber stripped{text};
  const bool has_sign = stripped.strip_sign();
  stripped.strip_unit_symbol();
  if (stripped.unit > FormattedNumber::percent && stripped.digits == "-")
    return {0, 0, stripped.unit};
  if (!has_sign) stripped.strip_sign();
  if (stripped.digits.empty()) return {};
  const char first = stripped.digits.front();
  if (!is_digit(first) && first != '.' && first != ',') return {};
  return {parse_stripped_number(stripped, '.'), parse_stripped_number(stripped, ','),
          stripped.unit};
}

}  // namespace gradfit::table
