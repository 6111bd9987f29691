#include "export/onnx/numbers.hpp"

#include <limits>

namespace gradfit::exporting::onnx {
namespace {

std::string add_floor_division(Graph& graph, const std::string& dividend, double divisor) {
  return graph.add_node("Floor", {graph.add_scalar_node("Div", dividend, divisor)});
}

/// Returns the quotient and the remainder of a floor division.
std::pair<std::string, std::string> add_division_with_remainder(Graph& graph,
                                                                const std::string& dividend,
                                                                double divisor) {
  const std::string quotient = add_floor_division(graph, dividend, divisor);
  return {quotient,
          graph.add_node("Sub", {dividend, graph.add_scalar_node("Mul", quotient, divisor)})};
}

/// Returns whether `low` < `values` < `high`.
std::string add_range_test(Graph& graph, const std::string& values, double low,
                           const std::string& high) {
  return graph.add_node("And", {graph.add_scalar_node("Greater", values, low),
                                graph.add_node("Less", {values, high})});
}

/// Returns the days from 1970-01-01 to the day before month number `months`, where January of the
/// year 0 is month 1.
std::string add_month_start(Graph& graph, const std::string& months) {
  // Counted from March, a year ends with its leap day, and each 5 months have 153 days. 1970 starts
  // on day 719469.
  const auto [year, month] =
      add_division_with_remainder(graph, graph.add_scalar_node("Sub", months, 3), 12);
  const std::string month_fifths =
      graph.add_scalar_node("Add", graph.add_scalar_node("Mul", month, 153), 2);
  return graph.add_node(
      "Sum", {graph.add_scalar_node("Mul", year, 365), add_floor_division(graph, year, 4),
              graph.add_node("Neg", {add_floor_division(graph, year, 100)}),
              add_floor_division(graph, year, 400), add_floor_division(graph, month_fifths, 5),
              graph.add_double(-719469)});
}

/// Converts dates such as 20240131 in `cells` to days since 1970, and leaves other values
/// unchanged.
std::string add_compact_date_conversion(Graph& graph, const std::string& cells) {
  const auto [year_and_month, day] = add_division_with_remainder(graph, cells, 100);
  const auto [year, month] = add_division_with_remainder(graph, year_and_month, 100);
  const std::string months = graph.add_node("Add", {graph.add_scalar_node("Mul", year, 12), month});
  const std::string month_start = add_month_start(graph, months);
  const std::string month_length = graph.add_node(
      "Sub", {add_month_start(graph, graph.add_scalar_node("Add", months, 1)), month_start});
  const std::string is_valid = graph.add_node(
      "And", {add_range_test(graph, month, 0, graph.add_double(13)),
              add_range_test(graph, day, 0, graph.add_scalar_node("Add", month_length, 1))});
  const std::string days =
      graph.add_node("Where", {is_valid, graph.add_node("Add", {month_start, day}),
                               graph.add_double(std::numeric_limits<double>::infinity())});
  // As days since 1970, a number of 8 digits would be after the year 29000.
  return graph.add_node("Where",
                        {add_range_test(graph, cells, 1e7, graph.add_double(1e8)), days, cells});
}

/// Returns `values` with NaN where `keys` is one of `markers`.
std::string add_marker_replacement(Graph& graph, std::string values, const std::string& keys,
                                   const std::set<double>& markers) {
  for (const double marker : markers) {
    values = graph.add_node("Where",
                            {graph.add_scalar_node("Equal", keys, marker),
                             graph.add_double(std::numeric_limits<double>::quiet_NaN()), values});
  }
  return values;
}

}  // namespace

std::string add_numeric_values(Graph& graph, const std::string& cells,
                               const ExportColumn& export_column) {
  const MissingLookup& missing = export_column.missing;
  std::string values = add_marker_replacement(graph, cells, cells, missing.numbers);
  if (export_column.column.kind != ColumnKind::date) return values;
  values = add_compact_date_conversion(graph, values);
  if (missing.days.empty()) return values;
  return add_marker_replacement(graph, values, graph.add_node("Floor", {values}), missing.days);
}

}  // namespace gradfit::exporting::onnx
