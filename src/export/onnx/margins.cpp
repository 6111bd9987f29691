#include "export/onnx/margins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "export/onnx/categories.hpp"
#include "export/onnx/numbers.hpp"
#include "export/onnx/products.hpp"
#include "table/sparse_columns.hpp"

namespace gradfit::exporting::onnx {
namespace {

constexpr std::string_view matrix_input_name = "X";

using ColumnList = std::vector<const ExportColumn*>;

std::string add_column_input(Graph& graph, const Column& column) {
  // In the order of `ColumnKind`.
  constexpr auto descriptions = std::to_array<std::string_view>(
      {"A number, or NaN if missing.", "1 for true, 0 for false, or NaN if missing.",
       "Days since 1970-01-01 UTC, a number such as 20240131, or NaN if missing.",
       "Hours, or NaN if missing.", "A level, or an empty string if missing."});
  return graph.add_input({column.name,
                          column.is_quantity() ? ElementType::float64 : ElementType::string,
                          {batch_dimension},
                          descriptions.at(static_cast<std::size_t>(column.kind))});
}

/// Returns a constant of shape [columns, equations] with entry `index` of the effects of `columns`.
std::string add_coefficients(Graph& graph, const ColumnList& columns, std::size_t index) {
  std::vector<double> coefficients;
  for (const ExportColumn* column : columns) {
    for (const std::vector<double>& effects : column->effects)
      coefficients.push_back(effects[index]);
  }
  return graph.add_doubles(coefficients, {std::ssize(columns), std::ssize(columns[0]->effects)});
}

/// Declares the matrix input of `columns`, and returns its contribution to the margins.
std::string add_matrix_term(Graph& graph, const ColumnList& columns, const Integers& indices) {
  const std::int64_t column_count = std::ranges::max(indices) + 1;
  std::string matrix = graph.add_input({std::string(matrix_input_name),
                                        ElementType::float64,
                                        {batch_dimension, column_count},
                                        "The feature matrix."});
  if (!std::ranges::equal(indices, std::views::iota(std::int64_t{0}, column_count)))
    matrix = graph.add_node("Gather", {matrix, graph.add_integers(indices, {std::ssize(indices)})},
                            {{"axis", 1}});
  return graph.add_node("MatMul", {matrix, add_coefficients(graph, columns, 0)});
}

/// Appends the contributions of the numeric `columns` to `terms`. `rows` has their values, each
/// with shape [1, N].
void add_numeric_terms(Graph& graph, const ColumnList& columns, const Strings& rows,
                       Strings& terms) {
  std::vector<double> means;
  std::vector<double> centers;
  for (const ExportColumn* column : columns) {
    means.push_back(column->get_imputed_value().value_or(std::numeric_limits<double>::quiet_NaN()));
    centers.push_back(column->center);
  }
  const auto add_term = [&](const std::string& features, std::size_t effect_index) {
    terms.push_back(graph.add_node(
        "Gemm", {features, add_coefficients(graph, columns, effect_index)}, {{"transA", 1}}));
  };
  const Integers shape{std::ssize(columns), 1};
  // In the layout [columns, N], the concatenation copies contiguous blocks.
  std::string values = graph.add_node("Concat", rows, {{"axis", 0}});
  const std::string is_missing = graph.add_node("IsNaN", {values});
  values = graph.add_node("Where", {is_missing, graph.add_doubles(means, shape), values});
  if (std::ranges::any_of(centers, [](double center) { return center != 0; }))
    values = graph.add_node("Sub", {values, graph.add_doubles(centers, shape)});
  add_term(values, 0);
  if (std::ranges::any_of(columns, [](const auto* column) { return column->column.missing > 0; }))
    add_term(graph.add_cast(is_missing, ElementType::float64), 1);
}

/// Returns the contribution of a category to the margins, for the indices `level_indices`.
std::string add_category_term(Graph& graph, const ExportColumn& column,
                              const std::string& level_indices) {
  std::vector<double> effects;
  for (std::size_t level = 0; level < column.effects[0].size(); ++level) {
    for (const std::vector<double>& equation_effects : column.effects)
      effects.push_back(equation_effects[level]);
  }
  const Integers shape{std::ssize(column.effects[0]), std::ssize(column.effects)};
  return graph.add_node("Gather", {graph.add_doubles(effects, shape), level_indices});
}

/// Returns `matrix`, with NaN in all `column_count` entries of each row that is not finite.
std::string add_finiteness_check(Graph& graph, const std::string& matrix,
                                 std::int64_t column_count) {
  // The product of 0 and infinity is NaN.
  const std::string zeros = graph.add_doubles(std::vector<double>(column_count), {column_count, 1});
  return graph.add_node("Add", {matrix, graph.add_node("MatMul", {matrix, zeros})});
}

}  // namespace

Integers list_matrix_indices(const Model& model, std::optional<bool> has_matrix_input) {
  if (!model.columns.empty() || has_matrix_input == false) return {};
  Integers indices(std::from_range, std::views::iota(std::int64_t{0}, std::ssize(model.features)));
  const auto has_default_name = [&](std::int64_t index) {
    return model.features[index] == fmt::format("x{}", index);
  };
  if (has_matrix_input == true || std::ranges::all_of(indices, has_default_name)) return indices;
  for (auto [index, name] : std::views::zip(indices, model.features)) {
    const std::optional<std::int32_t> parsed_index = table::parse_feature_index(name);
    if (!parsed_index) return {};
    index = *parsed_index;
  }
  // As in scikit-learn's LIBSVM reader, the indices are 1-based unless one is 0.
  if (!std::ranges::contains(indices, 0)) {
    for (std::int64_t& index : indices) --index;
  }
  return indices;
}

Strings list_input_names(const ExportModel& export_model, const Integers& matrix_indices) {
  Strings names;
  if (!matrix_indices.empty()) names.emplace_back(matrix_input_name);
  for (const auto& column : export_model.columns | std::views::drop(matrix_indices.size()))
    names.push_back(column.column.name);
  return names;
}

std::string add_margins(Graph& graph, const Model& model, const ExportModel& export_model,
                        const Integers& matrix_indices) {
  const std::int64_t equation_count = std::ssize(export_model.intercepts);
  const std::span<const ExportColumn> columns = export_model.columns;
  Strings terms;
  ColumnList matrix_columns;
  for (const ExportColumn& column : columns.first(matrix_indices.size()))
    matrix_columns.push_back(&column);
  if (!matrix_columns.empty())
    terms.push_back(add_matrix_term(graph, matrix_columns, matrix_indices));

  ColumnList numeric_columns;
  Strings numeric_rows;
  std::string exposures;
  Strings column_values(matrix_columns.size());
  for (const ExportColumn& column : columns.subspan(matrix_columns.size())) {
    const std::string cells = add_column_input(graph, column.column);
    const std::string& values = column_values.emplace_back(
        column.column.is_quantity()
            ? add_numeric_values(graph, cells, column)
            : add_level_indices(graph, cells, column, model.options.missing));
    if (column.is_exposure) {
      exposures = graph.add_reshape(values, {-1, 1});
    } else if (column.column.is_quantity()) {
      // Without a main effect, its coefficient of 0 still turns an invalid value into NaN.
      numeric_columns.push_back(&column);
      numeric_rows.push_back(graph.add_reshape(values, {1, -1}));
    } else {
      terms.push_back(add_category_term(graph, column, values));
    }
  }
  if (!numeric_columns.empty()) add_numeric_terms(graph, numeric_columns, numeric_rows, terms);
  terms.append_range(add_product_terms(graph, export_model, column_values));
  terms.push_back(graph.add_doubles(export_model.intercepts, {1, equation_count}));

  std::string margins = add_finiteness_check(graph, graph.add_node("Sum", terms), equation_count);
  if (exposures.empty()) return margins;
  // An exposure of 0 gives the margin −∞ and the prediction 0. A negative one gives NaN.
  return graph.add_node(
      "Add", {margins, graph.add_node("Log", {add_finiteness_check(graph, exposures, 1)})});
}

}  // namespace gradfit::exporting::onnx
