#pragma once

#include <fmt/format.h>

#include <charconv>
#include <string>

namespace gradfit::solver {

/// The double nearest to `value` as written with `digit_count` significant decimal digits.
inline double round_to_digits(double value, int digit_count) {
  const std::string text = fmt::format("{:.{}g}", value, digit_count);
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace gradfit::solver
