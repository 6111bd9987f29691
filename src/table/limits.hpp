#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <string>

/// Input limits. Each is far above realistic use, and low enough that a malformed file is rejected
/// within seconds.
namespace gradfit::table {

constexpr std::size_t max_line_bytes = std::size_t{64} << 20;
constexpr std::size_t max_column_count = 1'000'000;
constexpr std::size_t max_level_count = 1'000'000;

inline std::string format_line_limit_error() {
  return fmt::format(
      "the row is longer than the limit of {} MiB; check its line breaks, and that its quotes "
      "close",
      max_line_bytes >> 20);
}

inline std::string format_column_limit_error() {
  return fmt::format(
      "there are more columns than the limit of {}; check the line breaks, or use the LIBSVM "
      "format",
      max_column_count);
}

}  // namespace gradfit::table
