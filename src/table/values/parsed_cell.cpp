#include "table/values/parsed_cell.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/unicode.hpp"
#include "table/values/dates.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Builds a cell from the value under each interpretation. Returns `std::nullopt` if none is valid.
std::optional<ParsedCell> combine_interpretations(CellType type,
                                                  std::span<const std::optional<double>> values) {
  ParsedCell parsed{0, type};
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (!values[k]) continue;
    const double value = values[k].value_or(0);
    if (parsed.interpretation_mask == 0) parsed.value = value;
    parsed.is_ambiguous |= value != parsed.value;
    parsed.interpretation_mask |= 1U << k;
  }
  return parsed.interpretation_mask == 0 ? std::nullopt : std::optional(parsed);
}

ParsedCell parse_normalized_cell(std::string_view text, const MissingValues& missing) {
  if (std::ranges::contains(default_missing_values, text) ||
      std::ranges::contains(missing.texts, text) || is_spreadsheet_error(text))
    return {0, CellType::missing};
  if (text == "true" || text == "false") return {text == "true" ? 1.0 : 0.0, CellType::boolean};
  const FormattedNumber formatted = parse_formatted_number(text);
  const bool is_ambiguous = formatted.point_value && formatted.comma_value;
  if ((missing.has_number(formatted.point_value) && !(is_ambiguous && missing.decimal == ',')) ||
      (missing.has_number(formatted.comma_value) && !(is_ambiguous && missing.decimal == '.'))) {
    return {0, CellType::missing};
  }
  if (auto number = combine_interpretations(
          CellType::number, std::array{formatted.point_value, formatted.comma_value})) {
    number->unit = formatted.unit;
    return *number;
  }
  if (const auto hours = parse_time(text)) return {*hours, CellType::time};
  const Date date = parse_date(text);
  if (auto found = combine_interpretations(CellType::date, date.interpretations)) {
    if (!found->is_ambiguous && missing.has_date(found->value)) return {0, CellType::missing};
    found->has_short_year = date.has_short_year;
    return *found;
  }
  return {0, is_infinite(text) ? CellType::infinite : CellType::text};
}

}  // namespace

bool is_spreadsheet_error(std::string_view cell) {
  return cell.starts_with('#') && std::ranges::contains(spreadsheet_errors, normalize_text(cell));
}

MissingValues::MissingValues(std::span<const std::string> lists, std::optional<char> decimal)
    : decimal(decimal) {
  for (std::string_view remaining : lists) {
    const bool is_single_number = decimal == ',' && parse_plain_number(remaining, ',');
    while (!remaining.empty()) {
      const std::string_view value =
          is_single_number ? remaining : remaining.substr(0, remaining.find(','));
      remaining.remove_prefix(std::min(remaining.size(), value.size() + 1));
      texts.push_back(normalize_text(value));
      const std::optional<double> number =
          parse_plain_number(texts.back(), is_single_number ? ',' : '.');
      if (!number) continue;
      numbers.push_back(*number);
      // Also match the value after rounding in a float32 column.
      if (std::abs(*number) < std::numeric_limits<float>::max())
        numbers.push_back(static_cast<float>(*number));
    }
  }
}

bool MissingValues::has_number(const std::optional<double>& number) const {
  return std::ranges::contains(numbers, number);
}

bool MissingValues::has_date(double date) const {
  return std::ranges::contains(days, std::floor(date));
}

ParsedCell parse_cell(std::string_view cell, const MissingValues& missing) {
  constexpr std::size_t max_value_size = 400;  // The largest double, with thousands separators.
  // Integer codes are the most frequent levels of a large category.
  if (missing.texts.empty() && std::ranges::all_of(cell, is_digit)) {
    if (const std::optional<double> code = parse_plain_number(cell))
      return {*code, CellType::number, 1U << decimal_point | 1U << decimal_comma};
  }
  if (!is_utf8(cell)) return {0, CellType::undecodable};
  if (cell.size() > max_value_size && missing.texts.empty()) return {};
  return parse_normalized_cell(normalize_text(cell), missing);
}

std::optional<bool> parse_yes_no(std::string_view cell) {
  const std::string text = normalize_text(cell);
  if (text == "yes" || text == "y" || text == "t") return true;
  if (text == "no" || text == "n" || text == "f") return false;
  return std::nullopt;
}

double get_interpreted_value(std::size_t interpretation, std::string_view cell,
                             const ParsedCell& parsed) {
  if (!parsed.is_ambiguous) return parsed.value;
  const std::string text = normalize_text(cell);
  if (parsed.type == CellType::date)
    return parse_date(text).interpretations.at(interpretation).value();
  const FormattedNumber formatted = parse_formatted_number(text);
  return (interpretation == decimal_point ? formatted.point_value : formatted.comma_value).value();
}

}  // namespace gradfit::table
