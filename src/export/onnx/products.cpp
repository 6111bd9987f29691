#include "export/onnx/products.hpp"

#include <bit>
#include <limits>
#include <map>
#include <ranges>

#include "export/onnx/expressions.hpp"
#include "formula/expression.hpp"

namespace gradfit::exporting::onnx {
namespace {

/// Returns the index of the interval of each of `values`, by binary search.
std::string add_interval_indices(Graph& graph, const std::string& values, Intervals intervals) {
  // Element k is the lower boundary of interval k. No value passes a comparison with the padding.
  constexpr double padding = std::numeric_limits<double>::quiet_NaN();
  std::vector boundaries{padding};
  boundaries.append_range(intervals.boundaries);
  boundaries.resize(std::bit_ceil(boundaries.size()), padding);
  const std::string table = graph.add_doubles(boundaries, {std::ssize(boundaries)});
  std::string indices = graph.add_integer(0);
  for (std::int64_t step = std::ssize(boundaries) / 2; step > 0; step /= 2) {
    const std::string candidates = graph.add_node("Add", {indices, graph.add_integer(step)});
    const Strings operands{values, graph.add_node("Gather", {table, candidates})};
    std::string is_above = graph.add_node("Greater", operands);
    if (!intervals.is_right_closed)
      is_above = graph.add_node("Or", {is_above, graph.add_node("Equal", operands)});
    indices = graph.add_node("Where", {is_above, candidates, indices});
  }
  return indices;
}

/// Adds the nodes of product terms. A tensor that several terms use is computed once.
class ProductBuilder {
 public:
  ProductBuilder(Graph& graph, const ExportModel& export_model,
                 std::span<const std::string> column_values)
      : graph_(graph),
        export_model_(export_model),
        column_values_(column_values),
        imputed_values_(column_values.size()) {}

  Strings add_terms() && {
    for (const ProductTerm& function : export_model_.products.basis_functions)
      functions_.push_back(add_product(function));
    for (const ProductTerm& term : export_model_.products.terms)
      terms_.push_back(add_product(term));
    return std::move(terms_);
  }

 private:
  struct FactorTensors {
    std::string indices;   ///< The level, bin or piece. It broadcasts to [N].
    std::string variable;  ///< A number, or the variable of a polynomial, with shape [N, 1].
  };

  void impute_column(std::size_t index) {
    std::string& result = imputed_values_[index];
    if (!result.empty()) return;
    const ExportColumn& column = export_model_.columns[index];
    result = column_values_[index];
    if (!column.column.is_quantity()) {
      result = graph_.add_cast(result, ElementType::float64);
    } else if (const std::optional<double> mean = column.get_imputed_value()) {
      result = graph_.add_node(
          "Where", {graph_.add_node("IsNaN", {result}), graph_.add_double(*mean), result});
    }
  }

  const FactorTensors& add_factor(std::size_t index) {
    const auto [entry, is_new] = factors_.try_emplace(index);
    FactorTensors& tensors = entry->second;
    if (!is_new) return tensors;
    const Factor& factor = export_model_.design.factors[index];
    if (factor.kind == FactorKind::category) {
      tensors.indices = column_values_[factor.argument[0].column];
      return tensors;
    }
    for (const std::size_t column : formula::list_columns(factor.argument)) impute_column(column);
    std::string values = add_expression(graph_, factor.argument, imputed_values_);
    if (factor.kind != FactorKind::number)
      tensors.indices = add_interval_indices(graph_, values, get_intervals(factor));
    if (factor.kind == FactorKind::bins) {
      // An index cannot be NaN, so a separate term propagates it.
      terms_.push_back(graph_.add_reshape(graph_.add_node("Sub", {values, values}), {-1, 1}));
      return tensors;
    }
    if (factor.kind != FactorKind::number) {
      const std::vector origins(std::from_range,
                                factor.basis.pieces | std::views::transform(&BasisPiece::origin));
      const std::string row_origins = graph_.add_node(
          "Gather", {graph_.add_doubles(origins, {std::ssize(origins)}), tensors.indices});
      values = graph_.add_scalar_node("Div", graph_.add_node("Sub", {values, row_origins}),
                                      factor.basis.scale);
    }
    tensors.variable = graph_.add_reshape(values, {-1, 1});
    return tensors;
  }

  /// Returns the row-major index of each row's entry in the table of `term`.
  std::string add_entry_indices(const ProductTerm& term) {
    if (term.axes.empty()) return graph_.add_integer(0);
    std::string entries = add_factor(term.axes[0]).indices;
    for (const auto [index, size] : std::views::zip(term.axes, term.shape) | std::views::drop(1)) {
      entries =
          graph_.add_node("Mul", {entries, graph_.add_integer(static_cast<std::int64_t>(size))});
      entries = graph_.add_node("Add", {entries, add_factor(index).indices});
    }
    return entries;
  }

  std::string add_product(const ProductTerm& term) {
    const std::string entries = add_entry_indices(term);
    const Integers shape{static_cast<std::int64_t>(term.count_entries()),
                         static_cast<std::int64_t>(term.output_count)};
    const auto add_coefficients = [&](std::size_t power) {
      std::vector<double> values;
      for (std::size_t index = 0; index < term.count_entries(); ++index)
        values.append_range(
            term.get_entry(index).subspan(power * term.output_count, term.output_count));
      return graph_.add_node("Gather", {graph_.add_doubles(values, shape), entries});
    };
    std::string result = add_coefficients(term.power_count - 1);
    for (std::size_t power = term.power_count - 1; power-- > 0;) {
      result = graph_.add_node("Mul", {result, add_factor(term.axes.back()).variable});
      result = graph_.add_node("Add", {result, add_coefficients(power)});
    }
    for (const std::size_t index : term.numbers)
      result = graph_.add_node("Mul", {result, add_factor(index).variable});
    for (const std::size_t index : term.functions)
      result = graph_.add_node("Mul", {result, functions_[index]});
    return result;
  }

  Graph& graph_;
  const ExportModel& export_model_;
  std::span<const std::string> column_values_;
  Strings imputed_values_;  ///< Doubles by column, or empty until a factor reads the column.
  std::map<std::size_t, FactorTensors> factors_;
  Strings functions_;
  Strings terms_;
};

}  // namespace

Strings add_product_terms(Graph& graph, const ExportModel& export_model,
                          std::span<const std::string> column_values) {
  return ProductBuilder(graph, export_model, column_values).add_terms();
}

}  // namespace gradfit::exporting::onnx
