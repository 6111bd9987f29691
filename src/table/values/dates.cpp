#include "table/values/dates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <span>

#include "core/text.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

constexpr int nanosecond_digit_count = 9;
constexpr std::int64_t max_calendar_seconds = 9e11;  // Within the year range of `chrono`.

constexpr std::array<std::string_view, 12> months{"january",   "february", "march",    "april",
                                                  "may",       "june",     "july",     "august",
                                                  "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> weekdays{"monday", "tuesday",  "wednesday", "thursday",
                                                   "friday", "saturday", "sunday"};

/// Returns the 1-based index of `word` in `names`, or 0 if it is absent. `word` may be a prefix of
/// three or more letters.
int find_name_number(std::span<const std::string_view> names, std::string_view word) {
  const auto found = std::ranges::find_if(
      names, [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

/// A run of decimal digits.
struct DateField {
  int value = 0;
  int digit_count = 0;
};

/// Consumes the components of a date or time from the start of `remaining`.
struct Scanner {
  std::string_view remaining;

  bool try_consume(std::string_view text) {
    if (remaining.empty() || remaining[0] != text[0] || !remaining.starts_with(text)) return false;
    remaining.remove_prefix(text.size());
    return true;
  }

  DateField read_field() {
    DateField field;
    for (;
         !remaining.empty() && is_digit(remaining[0]) && field.digit_count < nanosecond_digit_count;
         ++field.digit_count) {
      field.value = 10 * field.value + (remaining[0] - '0');
      remaining.remove_prefix(1);
    }
    return field;
  }

  std::string_view read_word() {
    const auto is_letter = [](char character) { return character >= 'a' && character <= 'z'; };
    const std::string_view word(remaining.begin(), std::ranges::find_if_not(remaining, is_letter));
    remaining.remove_prefix(word.size());
    return word;
  }

  /// Reads the minutes, seconds and am/pm suffix that follow `hours` and a colon.
  std::optional<Seconds> read_time_of_day(int hours) {
    const DateField minutes = read_field();
    DateField seconds{0, 2};
    DateField fraction;
    if (try_consume(":")) {
      seconds = read_field();
      if (try_consume(".") || try_consume(",")) fraction = read_field();
    }
    // A minute may end with a leap second.
    if (minutes.digit_count != 2 || minutes.value > 59 || seconds.digit_count != 2 ||
        seconds.value > 60)
      return std::nullopt;
    for (; fraction.digit_count < nanosecond_digit_count; ++fraction.digit_count)
      fraction.value *= 10;
    try_consume(" ");
    const bool is_pm = try_consume("pm") || try_consume("p.m.");
    if (is_pm || try_consume("am") || try_consume("a.m.")) {
      if (hours > 12) return std::nullopt;
      hours = hours % 12 + (is_pm ? 12 : 0);
    }
    return Seconds{(std::int64_t{hours} * 60 + minutes.value) * 60 + seconds.value, fraction.value};
  }

  /// Reads an optional time zone, and returns its offset in seconds, or `std::nullopt` if it is
  /// invalid.
  std::optional<int> read_utc_offset() {
    try_consume(" ");
    for (const auto& [name, hours] : std::views::zip(zone_names, zone_offset_hours)) {
      if (try_consume(name)) return hours * 3600;
    }
    static_cast<void>(try_consume("z") || try_consume("utc") || try_consume("gmt"));
    const int sign = try_consume("+") ? 1 : try_consume("-") ? -1 : 0;
    if (sign == 0) return 0;
    const DateField field = read_field();
    const bool is_hhmm = field.digit_count == 4;
    const int hours = is_hhmm ? field.value / 100 : field.value;
    const int minutes = is_hhmm ? field.value % 100 : try_consume(":") ? read_field().value : 0;
    if (field.digit_count == 0 || hours > 23 || minutes > 59) return std::nullopt;
    return sign * (hours * 60 + minutes) * 60;
  }
};

/// The components of a date string, before any `DateOrder` is assumed.
struct DateParts {
  std::array<DateField, 3> fields = {};
  std::size_t field_count = 0;
  int named_month = 0;
  bool has_year_marker = false;  ///< The suffix 年 or 년, which implies year-first order.
  char separator = 0;            ///< Between the numbers, or a space if it varies.
  std::optional<Seconds> time_of_day;
};

/// Reads a date field or a time of day into `parts`. Returns false if it is invalid.
bool read_numeric_part(Scanner& scanner, DateParts& parts) {
  const DateField field = scanner.read_field();
  if (scanner.try_consume(":")) {
    if (parts.time_of_day || field.value > 24) return false;
    parts.time_of_day = scanner.read_time_of_day(field.value);
    const std::optional<int> utc_offset = scanner.read_utc_offset();
    if (!parts.time_of_day || !utc_offset) return false;
    parts.time_of_day->integer_part -= *utc_offset;
    return true;
  }
  if (parts.field_count == parts.fields.size() || field.digit_count == 3 || field.digit_count > 4)
    return false;
  parts.fields[parts.field_count++] = field;
  if (parts.field_count < parts.fields.size() && !scanner.remaining.empty())
    parts.separator = parts.field_count == 1 || parts.separator == scanner.remaining[0]
                          ? scanner.remaining[0]
                          : ' ';
  return true;
}

/// Stores a month name in `parts`, and ignores weekdays and `ignored_words`. Returns false for any
/// other word.
bool parse_word_part(std::string_view word, DateParts& parts) {
  constexpr std::array<std::string_view, 7> ignored_words{"t", "st", "nd", "rd", "th", "of", "at"};
  if (parts.field_count > 0 && std::ranges::contains(ignored_words, word)) return true;
  if (find_name_number(weekdays, word) > 0) return true;
  return parts.named_month == 0 && (parts.named_month = find_name_number(months, word)) > 0;
}

std::optional<DateParts> split_date(std::string_view text) {
  DateParts parts;
  for (Scanner scanner{text}; !scanner.remaining.empty();) {
    const char character = scanner.remaining[0];
    if (is_digit(character)) {
      if (!read_numeric_part(scanner, parts)) return std::nullopt;
    } else if (character == '-' || character == '/' || character == '.' || character == ' ' ||
               character == ',') {
      if (scanner.remaining.size() == text.size()) return std::nullopt;
      scanner.remaining.remove_prefix(1);
    } else if (scanner.try_consume("年") || scanner.try_consume("년")) {
      parts.has_year_marker = true;
    } else if (!scanner.try_consume("月") && !scanner.try_consume("日") &&
               !scanner.try_consume("월") && !scanner.try_consume("일") &&
               !parse_word_part(scanner.read_word(), parts)) {
      return std::nullopt;
    }
  }
  return parts;
}

/// Returns the days since 1970-01-01, or `std::nullopt` if the date is invalid.
std::optional<double> compute_days(DateField year, DateField month, DateField day,
                                   Seconds time_of_day = {}) {
  namespace chrono = std::chrono;
  if (year.digit_count < 2 || month.digit_count > 2 || day.digit_count > 2) return std::nullopt;
  if (year.digit_count == 2)
    year.value = first_short_year + (year.value + 2000 - first_short_year) % 100;
  const chrono::year_month_day date{chrono::year(year.value), chrono::month(month.value),
                                    chrono::day(day.value)};
  if (!date.ok()) return std::nullopt;
  time_of_day.integer_part += chrono::sys_days(date).time_since_epoch().count() * Seconds::per_day;
  return time_of_day.to_days();
}

Date make_order_independent_date(DateField year, DateField month, DateField day,
                                 Seconds time_of_day = {}) {
  const std::optional<double> days = compute_days(year, month, day, time_of_day);
  return {{days, days, days, std::nullopt}, year.digit_count == 2};
}

/// Computes every valid interpretation of `parts`. A month without a day means its first day.
Date interpret_date_parts(const DateParts& parts) {
  const auto [first, second, third] = parts.fields;
  const Seconds time_of_day = parts.time_of_day.value_or(Seconds());
  constexpr DateField first_day{1, 1};
  if (parts.named_month > 0) {
    const DateField month{parts.named_month, 2};
    if (parts.field_count == 1 && first.digit_count == 4)
      return make_order_independent_date(first, month, first_day);
    if (parts.field_count != 2) return {};
    const auto [year, day] =
        first.digit_count == 4 ? std::pair(first, second) : std::pair(second, first);
    return make_order_independent_date(year, month, day, time_of_day);
  }
  const bool has_date_separator =
      parts.has_year_marker || parts.separator == '-' || parts.separator == '/';
  if (parts.field_count == 2 && has_date_separator && !parts.time_of_day) {
    const auto [year, month] =
        first.digit_count == 4 ? std::pair(first, second) : std::pair(second, first);
    const bool is_month =
        year.digit_count == 4 && (month.digit_count == 2 || parts.has_year_marker);
    return is_month ? make_order_independent_date(year, month, first_day) : Date();
  }
  if (parts.field_count != 3 || (!has_date_separator && parts.separator != '.')) return {};
  if (first.digit_count == 4 || parts.has_year_marker)
    return make_order_independent_date(first, second, third, time_of_day);

  Date date{{compute_days(first, second, third, time_of_day),
             compute_days(third, second, first, time_of_day),
             compute_days(third, first, second, time_of_day)},
            third.digit_count == 2};
  if (parts.separator == '.' && !parts.time_of_day && first.value < 24 && second.digit_count == 2 &&
      second.value < 60 && third.digit_count == 2 && third.value < 60) {
    date.interpretations[dotted_time] =
        Seconds{(first.value * 60 + second.value) * 60 + third.value}.to_hours();
  }
  return date;
}

}  // namespace

Date parse_date(std::string_view text) {
  // The ISO 8601 basic format, which has no separators.
  if (text.size() >= std::string_view("20240131t103000").size() && text[8] == 't' &&
      is_digit(text[7]) && is_digit(text[11])) {
    const auto get_part = [&](std::size_t offset, std::size_t size = 2) {
      return text.substr(offset, size);
    };
    const auto parts =
        split_date(fmt::format("{}-{}-{}t{}:{}:{}", get_part(0, 4), get_part(4), get_part(6),
                               get_part(9), get_part(11), text.substr(13)));
    if (parts) return interpret_date_parts(*parts);
  }
  const std::optional<DateParts> parts = split_date(text);
  return parts ? interpret_date_parts(*parts) : Date();
}

std::optional<double> parse_time(std::string_view text) {
  Scanner scanner{text};
  const double sign = scanner.try_consume("-") ? -1 : 1;
  DateField hours = scanner.read_field();
  if (hours.digit_count == 0) return std::nullopt;
  // pandas and Python write a duration as signed days, and then a time that is added.
  const bool has_days = scanner.try_consume(" days") || scanner.try_consume(" day");
  const std::int64_t days = has_days ? static_cast<std::int64_t>(sign) * hours.value : 0;
  if (has_days && scanner.remaining.empty()) return Seconds{days * Seconds::per_day}.to_hours();
  if (has_days &&
      (scanner.try_consume(", ") || scanner.try_consume(" +") || scanner.try_consume(" ")))
    hours = scanner.read_field();
  std::optional<Seconds> time_of_day =
      scanner.try_consume(":") ? scanner.read_time_of_day(hours.value) : std::nullopt;
  if (!time_of_day || !scanner.remaining.empty()) return std::nullopt;
  time_of_day->integer_part += days * Seconds::per_day;
  return has_days ? time_of_day->to_hours() : sign * time_of_day->to_hours();
}

std::optional<double> parse_compact_date(double number) {
  // Limited to two centuries, so that few other numbers are mistaken for dates.
  if (!(number > 1900'00'00 && number < 2100'00'00) || number != std::floor(number))
    return std::nullopt;
  const int digits = static_cast<int>(number);
  return compute_days({digits / 10000, 4}, {digits / 100 % 100, 2}, {digits % 100, 2});
}

std::string format_date(Seconds seconds) {
  namespace chrono = std::chrono;
  if (seconds.integer_part > max_calendar_seconds || seconds.integer_part < -max_calendar_seconds)
    return fmt::format("{}", seconds.to_days());
  const chrono::sys_seconds instant{chrono::seconds(seconds.integer_part)};
  const chrono::sys_days midnight = chrono::floor<chrono::days>(instant);
  const chrono::year_month_day date(midnight);
  const Seconds time_of_day{(instant - midnight).count(), seconds.nanoseconds};
  return fmt::format("{:04}-{:02}-{:02}{}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     time_of_day.integer_part == 0 && time_of_day.nanoseconds == 0
                         ? ""
                         : " " + format_time(time_of_day));
}

std::string format_time(Seconds seconds) {
  if (seconds.integer_part < 0) return fmt::format("{} hours", seconds.to_hours());
  const std::string text =
      fmt::format("{:02}:{:02}:{:02}.{:09}", seconds.integer_part / 3600,
                  seconds.integer_part / 60 % 60, seconds.integer_part % 60, seconds.nanoseconds);
  return text.substr(0, seconds.nanoseconds == 0 ? text.find('.') : text.find_last_not_of('0') + 1);
}

std::string format_cell_value(double value, ColumnKind kind) {
  const double seconds = value * (kind == ColumnKind::date ? Seconds::per_day : 3600);
  if ((kind != ColumnKind::date && kind != ColumnKind::time) ||
      !(std::abs(seconds) < max_calendar_seconds))
    return format_class_label(value);
  const double milliseconds = std::round(seconds * 1e3);
  const double integer_seconds = std::floor(milliseconds / 1e3);
  return (kind == ColumnKind::date ? format_date : format_time)(
      {std::llround(integer_seconds), std::llround((milliseconds - integer_seconds * 1e3) * 1e6)});
}

}  // namespace gradfit::table
