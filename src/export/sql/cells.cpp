#include "export/sql/cells.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "export/literals.hpp"
#include "export/sql/parsers.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Returns the texts that are missing values in every column of nearly all models.
std::set<std::string> list_default_missing_texts() {
  std::set<std::string> texts(table::default_missing_values.begin(),
                              table::default_missing_values.end());
  for (const std::string_view error : table::spreadsheet_errors) texts.emplace(error);
  return texts;
}

std::set<std::string> list_custom_missing_texts(const MissingLookup& missing) {
  std::set<std::string> texts = missing.tokens;
  for (const std::string& text : list_default_missing_texts()) texts.erase(text);
  return texts;
}

std::vector<std::string> quote_lower_strings(const Dialect& dialect,
                                             const std::set<std::string>& texts) {
  return {std::from_range, texts | std::views::transform([&](const std::string& text) {
                             return dialect.quote_lower_string(text);
                           })};
}

}  // namespace

CellReader::CellReader(Query& query, const ExportColumn& export_column)
    : export_column_(export_column),
      column_(export_column.column),
      dialect_(query.get_dialect()),
      scope_{query, dialect_, column_.name},
      cell_(query.read_input(column_.name)) {}

std::string CellReader::format_lower_text() const {
  return fmt::format("lower({})", dialect_.trim_whitespace(dialect_.to_text(cell_)));
}

bool CellReader::has_formatted_numbers() const {
  const CellFormat& format = export_column_.format;
  if (dialect_.parses_all_formats || format.decimal_separator != '.') return true;
  if (column_.is_quantity()) {
    return column_.kind <= ColumnKind::boolean &&
           (!format.replacements.empty() || !column_.format_examples.empty());
  }
  // A level such as 1,200 also matches the cell 1,200.00.
  return std::ranges::any_of(export_column_.levels.numeric, [&](const auto& entry) {
    const std::string& level = column_.levels[entry.second];
    return std::ranges::any_of(level, table::is_digit) && !table::parse_plain_number(level);
  });
}

bool CellReader::may_be_boolean() const {
  const auto is_zero_or_one = [](double value) { return value == 0 || value == 1; };
  return column_.kind == ColumnKind::boolean ||
         (column_.kind == ColumnKind::number && column_.mean && is_zero_or_one(column_.low) &&
          is_zero_or_one(column_.high));
}

const std::string& CellReader::define_text(const std::string& condition) {
  return text_ = condition.empty() ? scope_.define_value("text", format_lower_text())
                                   : scope_.define_value("text", "CASE WHEN {}\n      THEN {} END",
                                                         condition, format_lower_text());
}

const std::string& CellReader::read_text() {
  if (!text_.empty()) return text_;
  const TypedReader& reader = column_.kind == ColumnKind::date   ? dialect_.date
                              : column_.kind == ColumnKind::time ? dialect_.time
                                                                 : dialect_.number;
  return define_text(reader.has_type ? fmt::format("NOT ({})", reader.has_type(cell_)) : "");
}

const std::string& CellReader::read_replaced_text() {
  constexpr std::size_t max_depth = 12;  // SQLite's parser overflows at about 30 nested calls.
  if (!replaced_text_.empty()) return replaced_text_;
  replaced_text_ = read_text();
  for (const auto chunk : export_column_.format.replacements | std::views::chunk(max_depth)) {
    std::string expression = replaced_text_;
    for (const auto& [old_text, new_text] : chunk) {
      expression =
          fmt::format("replace({}, {}, {})", expression, dialect_.quote_lower_string(old_text),
                      dialect_.quote_string(new_text));
    }
    replaced_text_ = scope_.define_value("text", "trim({})", expression);
  }
  return replaced_text_;
}

std::string CellReader::prefer_typed(const TypedReader& reader, const std::string& operand,
                                     const std::string& parsed) const {
  if (!reader.has_type) return parsed;
  return fmt::format("CASE WHEN {}\n      THEN {}\n      ELSE {} END", reader.has_type(cell_),
                     reader.value(operand), parsed);
}

const std::string& CellReader::read_number() {
  if (!number_.empty()) return number_;
  const bool can_cast_cell =
      !dialect_.has_strict_casts || (column_.kind == ColumnKind::number && !may_be_boolean());
  const std::string operand = can_cast_cell ? cell_ : dialect_.to_text(cell_);
  if (has_formatted_numbers()) {
    const std::string& text = read_replaced_text();
    const std::string parsed = parse_number(scope_, text, text_, export_column_.format);
    return number_ = scope_.define_value("number", prefer_typed(dialect_.number, operand, parsed));
  }
  // The text of a category is NULL for most rows, which are then not tested.
  const std::string text = column_.is_quantity() ? dialect_.to_text(cell_) : text_;
  return number_ = scope_.define_value(
             "number", "CASE WHEN {}\n      OR {} THEN {} END", dialect_.number.has_type(cell_),
             dialect_.is_number_text(text), dialect_.number.value(operand));
}

const std::string& CellReader::read_date() {
  if (!date_.empty()) return date_;
  // A category stores no format examples, and neither does a model of format 4 or earlier.
  const bool is_iso = dialect_.local_seconds && column_.is_quantity() &&
                      column_.format_examples.empty() &&
                      column_.date_order.value_or(DateOrder::ymd) == DateOrder::ymd;
  const std::string& text = read_replaced_text();
  const std::string parsed =
      is_iso ? parse_iso_date(scope_, text) : parse_date(scope_, text, column_.date_order);
  return date_ = scope_.define_value("days", column_.kind == ColumnKind::date
                                                 ? prefer_typed(dialect_.date, cell_, parsed)
                                                 : parsed);
}

std::string CellReader::read_time() {
  const std::string parsed = parse_time(scope_, read_replaced_text());
  return scope_.define_value("time", prefer_typed(dialect_.time, cell_, parsed));
}

std::vector<std::string> CellReader::list_marker_conditions() {
  const MissingLookup& missing = export_column_.missing;
  const auto to_literals = std::views::transform(format_double_literal);
  std::vector<std::string> conditions;
  if (!missing.numbers.empty())
    conditions.push_back(format_membership(read_number(), missing.numbers | to_literals));
  if (!missing.days.empty())
    conditions.push_back(
        format_membership("floor(" + read_date() + ")", missing.days | to_literals));
  // Markers such as 00:00 and $0 are in neither set.
  const std::vector texts = quote_lower_strings(dialect_, list_custom_missing_texts(missing));
  if (texts.empty()) return conditions;
  if (column_.kind == ColumnKind::time) {
    conditions.push_back(format_membership(format_lower_text(), texts));
  } else if (column_.kind == ColumnKind::date ||
             (column_.is_quantity() && has_formatted_numbers())) {
    conditions.push_back(format_membership(read_text(), texts));
  }
  return conditions;
}

std::string CellReader::format_is_missing_text(const std::string& text) {
  const MissingLookup& missing = export_column_.missing;
  const std::set<std::string> default_texts = list_default_missing_texts();
  if (!dialect_.make_array || !std::ranges::includes(missing.tokens, default_texts))
    return format_membership(text, quote_lower_strings(dialect_, missing.tokens));
  const std::string array = scope_.query.define_constant(
      "missing_texts", dialect_.make_array(fmt::format(
                           "{}", fmt::join(quote_lower_strings(dialect_, default_texts), ", "))));
  std::string condition = dialect_.array_contains(array, text);
  if (const std::set<std::string> texts = list_custom_missing_texts(missing); !texts.empty())
    condition += "\n        OR " + format_membership(text, quote_lower_strings(dialect_, texts));
  return condition;
}

}  // namespace gradfit::exporting::sql
