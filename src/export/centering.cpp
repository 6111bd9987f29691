#include "export/centering.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "core/compensated.hpp"
#include "formula/expression.hpp"

namespace gradfit::exporting {
namespace {

/// Returns `expression` at the means of its columns, if it is near that value at both ends of their
/// training ranges.
std::optional<double> find_center(const Expression& expression,
                                  std::span<const ExportColumn> columns) {
  formula::Evaluator evaluator;
  const double center = evaluator.evaluate(
      expression, [&](std::size_t index) { return columns[index].column.mean.value_or(NAN); });
  for (const auto bound : {&Column::low, &Column::high}) {
    const double value = evaluator.evaluate(
        expression, [&](std::size_t index) { return columns[index].column.*bound; });
    // Within this distance, the subtraction of `center` is exact.
    const bool is_near = std::abs(value - center) < std::abs(center) / 2;
    if (!is_near) return {};
  }
  return center;
}

/// Centres each product term that is a single number. `intercepts` has an element for each
/// equation.
void center_products(ExportModel& export_model, std::span<CompensatedSum> intercepts) {
  std::vector<Factor>& factors = export_model.design.factors;
  for (ProductTerm& term : export_model.products.terms) {
    if (term.numbers.size() != 1 || !term.axes.empty()) continue;
    Factor factor = factors[term.numbers[0]];
    const std::optional<double> center = find_center(factor.argument, export_model.columns);
    if (!center) continue;
    for (auto [intercept, coefficient] : std::views::zip(intercepts, term.coefficients))
      intercept.add_product(*center, coefficient);
    export_model.is_centered = true;
    // An interaction may use the factor as it is.
    factor.name += " (centred)";
    factor.argument.insert(factor.argument.end(), {{.constant = *center}, {Opcode::subtract}});
    term.numbers[0] = factors.size();
    factors.push_back(std::move(factor));
  }
}

}  // namespace

void center_terms(std::span<const Equation> equations, ExportModel& export_model) {
  std::vector<CompensatedSum> intercepts;
  for (const Equation& equation : equations)
    intercepts.push_back({equation.intercept, equation.intercept_remainder.value_or(0)});
  if (std::ranges::any_of(equations, [](const Equation& equation) {
        return equation.intercept_remainder.has_value();
      })) {
    for (ExportColumn& column : export_model.columns) {
      if (!column.has_main_effect) continue;
      column.center = column.column.mean.value_or(0);
      export_model.is_centered |= column.center != 0;
      for (auto [intercept, effects] : std::views::zip(intercepts, column.effects))
        intercept.add_product(column.center, effects[0]);
    }
    center_products(export_model, intercepts);
  }
  for (const CompensatedSum& sum : intercepts) export_model.intercepts.push_back(sum.to_double());
}

}  // namespace gradfit::exporting
