#include "export/cell_format.hpp"

#include <algorithm>
#include <array>
#include <ranges>
// The C parsers use these names without `std::`.
// NOLINTBEGIN(modernize-deprecated-headers)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
// NOLINTEND(modernize-deprecated-headers)

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "export/literals.hpp"
#include "table/values/dates.hpp"
#include "table/values/numbers.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::exporting {
namespace {

// The parsers of the C export decide which formats both exports accept. The SQL parsers have the
// same grammar, which python/tests/test_export_formats.py verifies.
#include "export/c_values.h.in"

/// Appends the replacement to `format.replacements`, unless it is already there.
void add_replacement(std::string_view old_text, std::string_view new_text, CellFormat& format) {
  Replacement replacement{to_ascii_lower(std::string(old_text)), std::string(new_text)};
  if (!std::ranges::contains(format.replacements, replacement))
    format.replacements.push_back(std::move(replacement));
}

/// Returns the decimal separator of `column`, which may differ from `file_decimal`: the one under
/// which its format examples parse, or else lie in its training range.
char infer_decimal_separator(const Column& column, char file_decimal) {
  const auto is_in_range = [&](const std::optional<double>& value) {
    return value && *value >= column.low && *value <= column.high;
  };
  char decimal = file_decimal;
  for (const std::string& example : column.format_examples) {
    const table::FormattedNumber number = table::parse_formatted_number(normalize_text(example));
    if (number.point_value.has_value() != number.comma_value.has_value())
      return number.point_value ? '.' : ',';
    if (is_in_range(number.point_value) != is_in_range(number.comma_value))
      decimal = is_in_range(number.point_value) ? '.' : ',';
  }
  return decimal;
}

/// Adds replacements that remove the column's unit, and its other spellings in the examples, such
/// as `USD` for `$`.
void add_unit_replacements(const Column& column, CellFormat& format) {
  constexpr std::string_view digits = "0123456789";
  add_replacement(column.unit, " ", format);
  for (const std::string_view example : column.format_examples) {
    for (const std::string_view affix : {example.substr(0, example.find_first_of(digits)),
                                         example.substr(example.find_last_of(digits) + 1)}) {
      const std::string_view spelling = trim_characters(affix, " ()+-");
      if (table::parse_cell(fmt::format("{} 1", spelling)).unit > table::FormattedNumber::percent)
        add_replacement(spelling, " ", format);
    }
  }
  // `us$` must be removed before `$`.
  std::ranges::stable_sort(format.replacements, std::greater(), [](const Replacement& replacement) {
    return replacement.old_text.size();
  });
  format.has_dash_zero =
      table::parse_cell(column.unit + "-").unit > table::FormattedNumber::percent;
}

/// Adds to `format` the ASCII equivalents of characters such as the no-break space and minus sign.
void add_character_replacements(std::string_view example, CellFormat& format) {
  // Digits are excluded, because the examples need not contain all ten.
  const auto is_ascii_non_digit = [](char byte) {
    return (byte & 0x80) == 0 && !table::is_digit(byte);
  };
  while (!example.empty()) {
    const std::string_view character(
        example.begin(),
        std::find_if_not(example.begin() + 1, example.end(), is_continuation_byte));
    example.remove_prefix(character.size());
    // The brackets stop `normalize_text` from trimming a space.
    const std::string bracketed = normalize_text(fmt::format("[{}]", character));
    const std::string equivalent = bracketed.substr(1, bracketed.size() - 2);
    if (equivalent != to_ascii_lower(std::string(character)) &&
        std::ranges::all_of(equivalent, is_ascii_non_digit))
      add_replacement(character, equivalent, format);
  }
}

/// Adds replacements for the CJK date separators and time zone names in the column's examples.
void add_date_replacements(const Column& column, CellFormat& format) {
  const auto occurs_in_examples = [&](std::string_view text) {
    return std::ranges::any_of(column.format_examples, [&](const std::string& example) {
      return normalize_text(example).contains(text);
    });
  };
  for (const std::string_view separator : {"年", "月", "日", "년", "월", "일", " of "}) {
    if (occurs_in_examples(separator)) add_replacement(separator, " ", format);
  }
  // If one zone occurs, all are added, so that daylight saving time is parsed by a model fitted on
  // standard time. `cest` must be replaced before `est`.
  if (std::ranges::none_of(table::zone_names, occurs_in_examples)) return;
  for (const auto [name, hours] : std::views::zip(table::zone_names, table::zone_offset_hours))
    add_replacement(name, fmt::format("{:+}", hours), format);
}

/// Parses `example` with the library's own parser. Returns `std::nullopt` if it is invalid.
std::optional<double> parse_as_model(const Column& column, char decimal,
                                     const std::string& example) {
  const table::ParsedCell cell = table::parse_cell(example);
  std::size_t interpretation = decimal == '.' ? table::decimal_point : table::decimal_comma;
  if (cell.type == table::CellType::date) {
    // Without a `date_order`, the orders with the year last gave the same dates.
    interpretation = column.kind == ColumnKind::time
                         ? table::dotted_time
                         : static_cast<std::size_t>(column.date_order.value_or(DateOrder::dmy));
  }
  if (!cell.is_value() || (cell.is_ambiguous && !cell.has_interpretation(interpretation)))
    return std::nullopt;
  return table::get_interpreted_value(interpretation, example, cell);
}

/// Parses `example` with the parser of the C export. Returns `std::nullopt` if it is invalid.
std::optional<double> parse_as_export(const Column& column, const CellFormat& format,
                                      const std::string& example) {
  std::vector<const char*> replacements;
  for (const auto& [old_text, new_text] : format.replacements)
    replacements.insert(replacements.end(), {old_text.c_str(), new_text.c_str()});
  replacements.push_back(nullptr);
  const gradfit_format c_format{get_date_order_code(column), format.decimal_separator,
                                format.has_dash_zero ? 1 : 0, table::first_short_year,
                                replacements.data()};
  const std::string_view text = trim_characters(example, whitespace_characters);
  double value = 0;
  const char kind = to_string(column.kind)[0];
  if (gradfit_parse_value(kind, &c_format, text.data(), text.size(), &value) == 0)
    return std::nullopt;
  return value;
}

/// Throws `Error` unless both parsers give the same value for each format example of `column`.
void check_format_examples(const Column& column, const CellFormat& format) {
  constexpr auto standard_formats = std::to_array<std::string_view>(
      {"-1234.5", "true or false", "2024-01-31 or 2024-01-31 18:30:00", "18:30:00"});
  for (const std::string& example : column.format_examples) {
    const std::optional<double> value = parse_as_export(column, format, example);
    if (value && value == parse_as_model(column, format.decimal_separator, example)) continue;
    fail(
        "the column {} has {}s such as {}, a format that exported code cannot parse; convert the "
        "column to the format {} and fit again, or exclude it with @ignore",
        quote(column.name), to_string(column.kind), quote(example),
        standard_formats.at(static_cast<std::size_t>(column.kind)));
  }
}

}  // namespace

CellFormat infer_cell_format(const Column& column, char file_decimal) {
  CellFormat format{infer_decimal_separator(column, file_decimal)};
  if (!column.unit.empty() && column.unit != "%") add_unit_replacements(column, format);
  for (const std::string& example : column.format_examples)
    add_character_replacements(example, format);
  if (column.unit == "%") {
    // Parsed with the exponent, 12.3% is the same double as 0.123.
    for (const std::string_view percent : {" %", "%"}) add_replacement(percent, "e-2", format);
  }
  if (column.kind == ColumnKind::date) add_date_replacements(column, format);
  check_format_examples(column, format);
  return format;
}

char get_date_order_code(const Column& column) {
  return column.date_order ? to_string(*column.date_order)[0] : '\0';
}

}  // namespace gradfit::exporting
