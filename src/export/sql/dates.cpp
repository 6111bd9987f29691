#include <fmt/format.h>

#include <array>

#include "export/sql/parsers.hpp"
#include "options/options.hpp"
#include "table/values/dates.hpp"

namespace gradfit::exporting::sql {
namespace {

constexpr std::string_view digit_set = "'0123456789'";
constexpr std::string_view letter_set = "'abcdefghijklmnopqrstuvwxyz'";
constexpr std::string_view punctuation_set = "' -/.,'";

/// Returns an expression for the remainder of the non-negative integer `value`, whose type may be
/// double. PostgreSQL has no such operator for doubles.
std::string format_modulo(std::string_view value, int divisor) {
  return fmt::format("CAST({} AS BIGINT) % {}", value, divisor);
}

/// References to the parts of H:MM[:SS[.fraction]][ am|pm].
struct Clock {
  std::string seconds;  ///< Integer seconds, or NULL if the text is invalid.
  std::string fraction;
  std::string suffix;  ///< The text after the clock.
};

/// References to the parts of [weekday] [month] number[ordinal] [month] number [number] [t|at].
struct DateParts {
  std::array<std::string, 3> fields;  ///< Digits, or empty text.
  std::string named_month;  ///< 1 to 12, 0 without a month name, or NULL if the text is invalid.
};

/// Defines the values that parse the dates or times of one column.
class DateParser {
 public:
  explicit DateParser(const ColumnScope& scope) : scope_(scope), dialect_(scope.dialect) {}

  [[nodiscard]] std::string parse_date(const std::string& text,
                                       std::optional<DateOrder> order) const {
    // The clock starts with the digits before the first colon.
    const std::string colon_index = dialect_.find_text(text, "':'");
    const std::string date = scope_.define_value(
        "date", "CASE WHEN {} = 0 THEN {} ELSE {} END", colon_index, text,
        dialect_.trim_right(fmt::format("substr({}, 1, {} - 1)", text, colon_index), digit_set));
    const Clock clock = parse_clock(scope_.define_value(
        "clock", "coalesce(nullif(substr({}, length({}) + 1), ''), '0:00')", text, date));
    const std::string zone = parse_zone(clock.suffix);
    return fmt::format("({0} * {4} + {1} - {2} + {3}) / {4}", parse_day(date, order), clock.seconds,
                       zone, clock.fraction, table::Seconds::per_day);
  }

  [[nodiscard]] std::string parse_time(const std::string& text) const {
    const std::string sign =
        scope_.define_value("sign", "CASE WHEN {} LIKE '-%' THEN -1 ELSE 1 END", text);
    const std::string rest = scope_.define_value(
        "rest", "CASE WHEN {0} LIKE '-%' THEN substr({0}, 2) ELSE {0} END", text);
    // pandas and Python write a duration as signed days and a time that is added.
    const std::string unit_index = dialect_.find_text(rest, "' day'");
    const std::string days = scope_.define_value(
        "days", "CASE WHEN {1} > 0 THEN substr({0}, 1, {1} - 1) END", rest, unit_index);
    const Clock clock = parse_clock(scope_.define_value(
        "clock",
        "CASE WHEN {1} > 0 THEN coalesce(nullif({2}, ''), '0:00')\n"
        "      WHEN {0} NOT LIKE '%:%' AND {0} LIKE '%.%.%' THEN replace({0}, '.', ':') "
        "ELSE {0} END",
        rest, unit_index,
        dialect_.trim_left(fmt::format("substr({}, {} + 4)", rest, unit_index), "'s, +'")));
    return fmt::format(
        "CASE WHEN {0} <> '' THEN NULL WHEN {1} IS NULL THEN {2} * ({3} + {4})\n"
        "      ELSE {2} * {5} * {6} + {3} + {4} END / 3600",
        clock.suffix, days, sign, clock.seconds, clock.fraction, cast_field(days),
        table::Seconds::per_day);
  }

 private:
  /// Returns an expression for the longest prefix of `text` that consists of `characters`.
  [[nodiscard]] std::string take_prefix(const std::string& text,
                                        std::string_view characters) const {
    return fmt::format("substr({0}, 1, length({0}) - length({1}))", text,
                       dialect_.trim_left(text, characters));
  }

  /// Returns an expression for `text` without its leading `characters` and following punctuation.
  [[nodiscard]] std::string skip_token(const std::string& text, std::string_view characters) const {
    return dialect_.trim_left(dialect_.trim_left(text, characters), punctuation_set);
  }

  /// Returns an expression for `text` as a number. It is NULL unless `text` is 1 to 9 digits, the
  /// limit of a field in gradfit's own parser.
  [[nodiscard]] std::string cast_field(const std::string& text) const {
    return dialect_.number.value(
        fmt::format("CASE WHEN length({0}) BETWEEN 1 AND 9 AND {1} = '' THEN {0} END", text,
                    dialect_.trim_left(text, digit_set)));
  }

  /// Defines the values that parse the time at the start of `text`.
  [[nodiscard]] Clock parse_clock(const std::string& text) const {
    constexpr std::string_view clock_set = "'0123456789:.,'";
    const std::string hour = scope_.define_value("hour", take_prefix(text, digit_set));
    const std::string rest =
        scope_.define_value("rest", "replace({}, ',', '.')",
                            dialect_.trim_left(take_prefix(text, clock_set), digit_set));
    const std::string suffix = scope_.define_value("suffix", "replace(ltrim({}), '.m.', 'm')",
                                                   dialect_.trim_left(text, clock_set));
    const std::string hours = scope_.define_value("hours", cast_field(hour));
    const std::string minutes =
        scope_.define_value("minutes", cast_field("substr(" + rest + ", 2, 2)"));
    const std::string seconds =
        scope_.define_value("seconds", "CASE WHEN {} THEN 0 WHEN {}\n      THEN {} END",
                            dialect_.match_glob(rest, ":[0-5][0-9]"),
                            dialect_.match_glob(rest + " || '.'", ":[0-5][0-9]:[0-9][0-9].*"),
                            cast_field("substr(" + rest + ", 5, 2)"));
    Clock clock;
    // A minute may end with a leap second.
    clock.seconds = scope_.define_value(
        "seconds",
        "CASE WHEN {3} > 60 THEN NULL WHEN substr({0}, 1, 2) NOT IN ('am', 'pm') THEN {1}\n"
        "      WHEN {1} <= 12 THEN {4} + CASE WHEN {0} LIKE 'p%' THEN 12 ELSE 0 END "
        "END * 3600 + {2} * 60 + {3}",
        suffix, hours, minutes, seconds, format_modulo(hours, 12));
    clock.fraction = scope_.define_value(
        "fraction", "CASE WHEN length({}) <= 16 THEN {} / 1e9 END", rest,
        cast_field(fmt::format("substr(substr({}, 8) || '000000000', 1, 9)", rest)));
    clock.suffix = scope_.define_value(
        "suffix",
        "CASE WHEN substr({0}, 1, 2) IN ('am', 'pm') THEN ltrim(substr({0}, 3)) ELSE {0} END",
        suffix);
    return clock;
  }

  /// Returns a reference to the seconds by which the zone `text` is ahead of UTC.
  [[nodiscard]] std::string parse_zone(const std::string& text) const {
    const std::string offset =
        scope_.define_value("zone",
                            "CASE WHEN {0} LIKE 'z%' THEN substr({0}, 2) WHEN substr({0}, 1, 3) IN "
                            "('utc', 'gmt') THEN substr({0}, 4) ELSE {0} END",
                            text);
    // Each form becomes HHMM.
    const std::string digits = scope_.define_value(
        "zone",
        "CASE WHEN length({0}) IN (2, 3) THEN substr({0}, 2) || '00' WHEN {0} LIKE "
        "'__%:__' OR length({0}) = 5 AND {0} NOT LIKE '%:%'\n"
        "      THEN replace(substr({0}, 2), ':', '') END",
        offset);
    const std::string number = scope_.define_value("zone", cast_field(digits));
    return scope_.define_value(
        "zone",
        "CASE WHEN {0} = '' THEN 0 ELSE CASE substr({0}, 1, 1) WHEN '+' THEN "
        "60 WHEN '-' THEN -60 END * (floor({1} / 100) * 60 + {2}) END",
        offset, number, format_modulo(number, 100));
  }

  /// Defines the values that split the date `text` into its fields.
  [[nodiscard]] DateParts split_date(const std::string& text) const {
    // Each name takes 10 characters, so its offset gives its index.
    constexpr std::string_view months =
        "' january   february  march     april     may       june      july      august    "
        "september october   november  december'";
    constexpr std::string_view weekdays =
        "' monday tuesday wednesday thursday friday saturday sunday'";
    DateParts parts;
    // 20240131 is expanded, and 2024.10 is a number.
    const std::string first_word = take_prefix(text, letter_set);
    std::string rest = scope_.define_value(
        "date",
        "CASE WHEN length({1}) = 8 AND {2} IN ('', '.')\n"
        "      THEN substr({0}, 1, 4) || '-' || substr({0}, 5, 2) || '-' || substr({0}, 7, 2)\n"
        "      WHEN {3} = '.' OR NOT {4} THEN NULL\n"
        "      WHEN length({5}) >= 3 AND {6} > 0 THEN {7} ELSE {0} END",
        text, take_prefix(text, digit_set), dialect_.trim_right("substr(" + text + ", 9)", "'0'"),
        dialect_.trim_left(dialect_.trim_right(text, digit_set), digit_set),
        dialect_.match_glob(text, "[0-9a-z]*"), first_word,
        dialect_.find_text(weekdays, "' ' || " + first_word), skip_token(text, letter_set));
    std::string month_name = scope_.define_value("word", take_prefix(rest, letter_set));
    rest = scope_.define_value("rest", skip_token(rest, letter_set));
    parts.fields[0] = scope_.define_value("field", take_prefix(rest, digit_set));
    const std::string after_ordinal = fmt::format(
        "CASE WHEN substr({0}, 1, 2) IN ('st', 'nd', 'rd', 'th') THEN substr({0}, 3) ELSE {0} END",
        dialect_.trim_left(rest, digit_set));
    rest = scope_.define_value("rest", dialect_.trim_left(after_ordinal, punctuation_set));
    month_name = scope_.define_value("word", "{} || {}", month_name, take_prefix(rest, letter_set));
    rest = scope_.define_value("rest", skip_token(rest, letter_set));
    parts.fields[1] = scope_.define_value("field", take_prefix(rest, digit_set));
    rest = scope_.define_value("rest", skip_token(rest, digit_set));
    parts.fields[2] = scope_.define_value("field", take_prefix(rest, digit_set));
    parts.named_month =
        scope_.define_value("month",
                            "CASE WHEN {0} NOT IN ('', 't', 'at') THEN NULL WHEN {1} = '' THEN 0\n"
                            "      WHEN length({1}) >= 3 THEN (nullif({2}, 0) + 9) / 10e0 END",
                            dialect_.trim_right(skip_token(rest, digit_set), punctuation_set),
                            month_name, dialect_.find_text(months, "' ' || " + month_name));
    return parts;
  }

  /// Returns a reference to a text such as `dmy` that lists the roles of the fields.
  [[nodiscard]] std::string choose_layout(const DateParts& parts,
                                          std::optional<DateOrder> order) const {
    const auto& [first, second, third] = parts.fields;
    const std::string default_layout =
        order ? dialect_.quote_string(to_string(*order))
              : fmt::format(
                    "CASE WHEN {0} = {1} OR length({2}) = 4 AND {0} > 12 THEN 'dmy'\n"
                    "      WHEN length({2}) = 4 AND {1} > 12 THEN 'mdy' END",
                    cast_field(first), cast_field(second), third);
    return scope_.define_value(
        "layout",
        "CASE WHEN {3} > 0 AND {2} = '' THEN CASE WHEN length({0}) <> 4 THEN 'dy' WHEN "
        "{1} = '' THEN 'y' ELSE 'yd' END\n"
        "      WHEN {3} = 0 AND {2} = '' THEN CASE 4 WHEN length({0}) THEN 'ym' WHEN "
        "length({1}) THEN 'my' END\n"
        "      WHEN {3} = 0 THEN CASE WHEN length({0}) = 4 THEN 'ymd' ELSE {4} END END",
        first, second, third, parts.named_month, default_layout);
  }

  /// Returns a reference to the date `text` as integer days since 1970.
  [[nodiscard]] std::string parse_day(const std::string& text,
                                      std::optional<DateOrder> order) const {
    const DateParts parts = split_date(text);
    const std::string layout = choose_layout(parts, order);
    // A missing day of the month defaults to 1.
    const auto select_field = [&](std::string_view role) {
      return scope_.define_value(
          "field", "CASE {} WHEN 1 THEN {} WHEN 2 THEN {} WHEN 3 THEN {} WHEN 0 THEN '1' END",
          dialect_.find_text(layout, role), parts.fields[0], parts.fields[1], parts.fields[2]);
    };
    const std::string year_field = select_field("'y'");
    const std::string year_number = cast_field(year_field);
    const std::string year = scope_.define_value(
        "year", "CASE length({}) WHEN 4 THEN {}\n      WHEN 2 THEN {} + {} END", year_field,
        year_number, table::first_short_year,
        format_modulo(fmt::format("{} + 2000 - {}", year_number, table::first_short_year), 100));
    const std::string month = scope_.define_value(
        "month", "coalesce(nullif({}, 0), {})", parts.named_month, cast_field(select_field("'m'")));
    const std::string day = scope_.define_value("day", cast_field(select_field("'d'")));
    const std::string month_length = fmt::format(
        "CASE WHEN {0} <> 2 THEN 30 + {1}\n      WHEN {2} = 0 AND ({3} <> 0 OR {4} = 0) THEN 29 "
        "ELSE 28 END",
        month, format_modulo(fmt::format("{0} + floor({0} / 8)", month), 2), format_modulo(year, 4),
        format_modulo(year, 100), format_modulo(year, 400));
    // Counted from March, a year ends with its leap day, and each 5 months have 153 days. 1970
    // starts on day 719469.
    return scope_.define_value(
        "day count",
        "CASE WHEN {0} BETWEEN 1 AND 12 AND {1} BETWEEN 1 AND {2}\n"
        "      THEN 365 * {3} + floor({3} / 4) - floor({3} / 100) + floor({3} / 400)\n"
        "      + floor((153 * ({4}) + 2) / 5) + {1} - 719469 END",
        month, day, month_length,
        fmt::format("({} - CASE WHEN {} < 3 THEN 1 ELSE 0 END)", year, month),
        format_modulo(month + " + 9", 12));
  }

  const ColumnScope& scope_;
  const Dialect& dialect_;
};

}  // namespace

std::string parse_date(const ColumnScope& scope, const std::string& text,
                       std::optional<DateOrder> order) {
  return DateParser(scope).parse_date(text, order);
}

std::string parse_time(const ColumnScope& scope, const std::string& text) {
  return DateParser(scope).parse_time(text);
}

std::string parse_iso_date(const ColumnScope& scope, const std::string& text) {
  const Dialect& dialect = scope.dialect;
  // The conversions accept other formats too, with another meaning: 24-01-31 is in the year 24.
  constexpr std::string_view iso_regex =
      "'^[0-9]{4}-(0?[1-9]|1[0-2])-(0?[1-9]|[12][0-9]|3[01])([ t]([01]?[0-9]|2[0-3]):[0-5][0-9]"
      "(:[0-5][0-9]([.][0-9]{1,9})?)?(z|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)?)?$'";
  // 20240131 is expanded.
  const std::string date = scope.define_value(
      "date", "regexp_replace({}, '^([0-9]{{4}})([0-9]{{2}})([0-9]{{2}})([.]0*)?$', {})", text,
      dialect.quote_string(fmt::format("{0}1-{0}2-{0}3", dialect.group_reference)));
  std::string is_valid = dialect.matches_regex(date, iso_regex);
  if (dialect.is_calendar_date) is_valid += "\n      AND " + dialect.is_calendar_date(date);
  const std::string operand = fmt::format("translate({}, 'tz', ' ')", date);
  return fmt::format("CASE WHEN {}\n      THEN CASE WHEN {} THEN {}\n      ELSE {} END / {} END",
                     is_valid, dialect.matches_regex(date, "':.*[+-]'"),
                     dialect.zoned_seconds(operand), dialect.local_seconds(operand),
                     table::Seconds::per_day);
}

}  // namespace gradfit::exporting::sql
