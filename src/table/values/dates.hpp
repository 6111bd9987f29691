#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gradfit/column.hpp"

namespace gradfit::table {

/// A number of seconds since 1970-01-01 or since midnight. Every reader converts dates and times
/// through this type, so their results are bit-identical.
struct Seconds {
  static constexpr std::int64_t per_day = 24 * 3600;

  std::int64_t integer_part = 0;
  std::int64_t nanoseconds = 0;

  [[nodiscard]] double to_days() const { return to_seconds() / per_day; }
  [[nodiscard]] double to_hours() const { return to_seconds() / 3600; }

 private:
  [[nodiscard]] double to_seconds() const {
    return static_cast<double>(integer_part) + static_cast<double>(nanoseconds) / 1e9;
  }
};

/// A two-digit year is in the 100 years that start with this one, as in current spreadsheets.
constexpr int first_short_year = 1950;

/// Three numbers have one interpretation per `DateOrder`, and a fourth as a time such as
/// `18.30.00`.
constexpr std::size_t dotted_time = 3;
constexpr std::size_t date_interpretation_count = 4;
constexpr std::uint8_t all_date_orders = 0b111;

/// Time zone abbreviations, each before any that it ends with, and their UTC offsets. Ambiguous
/// abbreviations, such as CST, are omitted.
constexpr std::array<std::string_view, 9> zone_names{"cest", "cet", "est", "edt", "mst",
                                                     "mdt",  "pst", "pdt", "jst"};
constexpr std::array<int, zone_names.size()> zone_offset_hours{2, 1, -5, -4, -7, -6, -8, -7, 9};

/// The possible values of a date string.
struct Date {
  /// In days since 1970-01-01, or for `dotted_time` in hours. `2024-01-31` has the same value in
  /// each order.
  std::array<std::optional<double>, date_interpretation_count> interpretations = {};
  bool has_short_year = false;  ///< Whether the year has two digits.
};

/// Parses a date with an optional time and time zone. `text` is a result of `normalize_text`.
Date parse_date(std::string_view text);

/// Parses a time of day or a duration, such as `6:30 pm`, `125:00:05.5` or `2 days 03:00`, as
/// hours.
std::optional<double> parse_time(std::string_view text);

/// Converts a number such as 20240131 to days since 1970-01-01.
std::optional<double> parse_compact_date(double number);

/// Formats a date in ISO 8601, omitting the time at midnight and trailing zeros of the fraction.
std::string format_date(Seconds seconds);
/// Formats a time as hh:mm:ss with any fraction, or a negative one in hours.
std::string format_time(Seconds seconds);
/// Formats `value` as a number, or as a date or time rounded to milliseconds, according to `kind`.
std::string format_cell_value(double value, ColumnKind kind);

}  // namespace gradfit::table
