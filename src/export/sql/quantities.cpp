#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "export/literals.hpp"
#include "export/sql/cells.hpp"
#include "export/sql/features.hpp"

namespace gradfit::exporting::sql {
namespace {

ExponentRange compute_exponent_range(const ExportColumn& export_column) {
  // Terms up to 1e304 leave room to add thousands of them, and those from 1e-320 are not zero.
  constexpr int max_term_exponent = 304;
  constexpr int min_term_exponent = -320;
  ExponentRange range;
  for (const std::vector<double>& effects : export_column.effects) {
    if (effects[0] == 0) continue;
    const auto exponent = static_cast<int>(std::floor(std::log10(std::abs(effects[0]))));
    range.low = std::max(range.low, min_term_exponent - exponent);
    range.high = std::min(range.high, max_term_exponent - exponent - 1);
  }
  return range;
}

/// Returns whether `number`, the parsed cell of `reader`, is 0 or 1.
std::string format_is_zero_or_one(const CellReader& reader, const std::string& number) {
  std::string condition = number + " IN (0, 1)";
  if (!reader.get_scope().dialect.folds_type_tests) return condition;
  // The comparisons would take four times as long as the column's term.
  return fmt::format("CASE typeof({0}) WHEN 'BOOLEAN' THEN {0} IS NOT NULL ELSE {1} END",
                     reader.get_cell(), condition);
}

/// Returns an expression for the value of a boolean's word, or an empty string if the column has
/// none that `CellReader::read_number` leaves unparsed.
std::string parse_boolean_word(CellReader& reader, const ExportColumn& export_column) {
  if (!reader.may_be_boolean()) return "";
  if (export_column.column.kind == ColumnKind::number) {
    return fmt::format("CASE {} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END",
                       reader.format_lower_text());
  }
  return fmt::format(
      "CASE WHEN {0} IN ('true', 't', 'yes', 'y') THEN 1\n"
      "        WHEN {0} IN ('false', 'f', 'no', 'n') THEN 0 END",
      export_column.format.replacements.empty() ? reader.format_lower_text()
                                                : reader.read_replaced_text());
}

}  // namespace

ColumnFeatures read_quantity(Query& query, const ExportColumn& export_column) {
  const Column& column = export_column.column;
  CellReader reader(query, export_column);
  const std::string number = column.kind == ColumnKind::date   ? reader.read_date()
                             : column.kind == ColumnKind::time ? reader.read_time()
                                                               : reader.read_number();
  const std::vector<std::string> markers = reader.list_marker_conditions();
  const ExponentRange range = compute_exponent_range(export_column);
  // NaN fails the comparison, because it is greater than any number.
  const std::string is_valid = column.kind == ColumnKind::boolean
                                   ? format_is_zero_or_one(reader, number)
                                   : fmt::format("abs({}) <= 1e{}", number, range.high);
  const std::string word_value = parse_boolean_word(reader, export_column);
  const auto format_is_missing = [&] {
    return fmt::format("{} IS NULL OR {}", reader.get_cell(),
                       reader.format_is_missing_text(reader.format_lower_text()));
  };
  const auto start_case = [&](const std::string& marker_result) {
    if (markers.empty()) return std::string("CASE");
    return fmt::format("CASE WHEN {} THEN {}\n     ", fmt::join(markers, " OR "), marker_result);
  };

  const std::optional<double> imputed_value = export_column.get_imputed_value();
  const std::string mean = imputed_value ? format_double_literal(*imputed_value) : "NULL";
  ColumnFeatures features{start_case(mean)};
  if (query.get_dialect().has_range_errors && column.kind == ColumnKind::number)
    features.value += fmt::format(" WHEN abs({}) < 1e{} THEN 0", number, range.low);
  features.value += fmt::format(" WHEN {} THEN {}", is_valid, number);
  if (imputed_value)
    features.value += fmt::format("\n      WHEN {}\n      THEN {}", format_is_missing(), mean);
  if (!word_value.empty()) features.value += "\n      ELSE " + word_value;
  features.value += " END";
  if (column.missing == 0) return features;

  // The indicator of a cell that cannot be parsed does not matter, because its value is NULL.
  features.missing_indicator = fmt::format(
      "{} WHEN {} THEN 0 {} END", start_case("1"), is_valid,
      word_value.empty() ? "ELSE 1"
                         : fmt::format("\n      WHEN {} THEN 1 ELSE 0", format_is_missing()));
  return features;
}

void add_quantity_terms(const ExportColumn& export_column, const ColumnFeatures& features,
                        MarginTerms& terms) {
  std::string value = features.value;
  if (export_column.is_exposure)
    value = fmt::format("CASE WHEN {0} > 0 THEN ln({0}) WHEN {0} = 0 THEN 0 END", value);
  if (export_column.center != 0)
    value = fmt::format("({} - {})", value, format_double_literal(export_column.center));
  for (auto [equation_terms, effects] : std::views::zip(terms, export_column.effects)) {
    if (export_column.has_main_effect) {
      equation_terms.push_back(
          effects[0] == 1 ? value
                          : fmt::format("{} * {}", format_double_literal(effects[0]), value));
    }
    if (features.missing_indicator.empty()) continue;
    equation_terms.push_back(
        fmt::format("{} * {}", format_double_literal(effects[1]), features.missing_indicator));
  }
}

}  // namespace gradfit::exporting::sql
