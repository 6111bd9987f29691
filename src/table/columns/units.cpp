#include "table/columns/units.hpp"

#include "core/text.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Returns the unit after the last digit of `text`, or an empty string. An ASCII letter directly
/// after the digits, as in 12A, indicates a code instead.
std::string_view find_unit_suffix(std::string_view text) {
  constexpr std::size_t max_unit_size = 12;
  const std::string_view suffix = text.substr(text.find_last_of("0123456789") + 1);
  const bool is_separated = suffix.starts_with(' ') || (!suffix.empty() && (suffix[0] & 0x80) != 0);
  return is_separated && suffix.size() <= max_unit_size ? trim(suffix) : "";
}

std::string_view remove_unit_suffix(std::string_view text) {
  return text.substr(0, text.find_last_of("0123456789") + 1);
}

}  // namespace

void SharedUnit::merge(const SharedUnit& other) {
  if (text.empty()) text = other.text;
  is_inconsistent |= other.is_inconsistent || (!other.text.empty() && other.text != text);
  has_many_values |= other.has_many_values;
}

SharedUnit find_shared_unit(const Table& table, std::size_t field) {
  constexpr std::size_t min_value_count = 6;
  std::string_view unit;
  Dictionary values;
  for (const Token& token : table.get_tokens(field)) {
    if (token.parsed.type == CellType::missing) continue;
    const std::string_view text = table.get_text(token);
    if (unit.empty()) unit = find_unit_suffix(text);
    if (unit.empty() || find_unit_suffix(text) != unit ||
        parse_cell(remove_unit_suffix(text)).type != CellType::number)
      return {"", true};
    if (values.tokens.size() < min_value_count) values.add_name(text);
  }
  return {std::string(unit), false, values.tokens.size() == min_value_count};
}

void strip_unit(Table& table, std::size_t field, const std::string& unit) {
  for (Token& token : table.get_tokens(field)) {
    const std::string_view text = table.get_text(token);
    if (token.parsed.type != CellType::text || find_unit_suffix(text) != unit) continue;
    const ParsedCell parsed = parse_cell(remove_unit_suffix(text));
    if (parsed.type != CellType::number) continue;
    token.parsed = parsed;
    token.size = remove_unit_suffix(text).size();
  }
}

void resolve_unit(const Table& table, std::size_t field, Column& column, bool is_for_fit) {
  const Token* percent_token = nullptr;
  for (const Token& token : table.get_tokens(field)) {
    const std::uint8_t unit = token.parsed.unit;
    if (unit == 0) continue;
    if (column.unit.empty()) column.unit = get_unit_name(unit);
    if (unit == FormattedNumber::percent && !percent_token) percent_token = &token;
    if (column.unit == get_unit_name(unit)) continue;
    table.reject_token(token, "{} is in another unit than the column's, {}; convert it",
                       quote(table.get_text(token)), quote(column.unit));
  }
  const bool has_percentages = percent_token || (is_for_fit && column.unit == "%");
  for (std::size_t row = 0; row < table.row_count && has_percentages; ++row) {
    const double cell = table.get_row(row)[field];
    const bool has_sign = is_token(cell) && table.get_cell_token(cell).parsed.unit != 0;
    if (has_sign || !(std::abs(table.get_value(cell)) > 1)) continue;
    table.reject_cell(
        row, field, "{} is in a column of percentages such as {}; add its percent sign",
        table.get_value(cell), quote(percent_token ? table.get_text(*percent_token) : "5%"));
  }
}

}  // namespace gradfit::table
