#include "solver/newton/hessian_approximation.hpp"

#include <algorithm>

#include "reduction/cost_model.hpp"
#include "solver/categories/grouped_spec.hpp"

namespace gradfit::solver {
namespace {

/// Rounds `fraction` up to 1 above 0.5, where sampling saves less than its error costs.
double round_row_fraction(double fraction) { return fraction > 0.5 ? 1 : fraction; }

}  // namespace

HessianApproximation HessianApproximation::make_sampled(const CostModel& costs, const Shape& shape,
                                                        double min_rows_per_parameter,
                                                        double cycle_budget,
                                                        bool allows_single_precision) {
  if (costs.has_narrow_gram(shape) && costs.estimate_hessian(shape) < cycle_budget) return {};
  const double min_row_count =
      min_rows_per_parameter * static_cast<double>(shape.get_parameter_count());
  // Single precision can be too inaccurate and waste a pass, so it must save about one pass.
  const auto row_count = static_cast<double>(shape.row_count);
  const double cycles_saved_per_row =
      costs.estimate_gram_row(shape, false) - costs.estimate_gram_row(shape, true);
  const bool uses_single_precision =
      allows_single_precision &&
      2 * std::min(row_count, min_row_count) * cycles_saved_per_row > costs.estimate_pass(shape);
  return {
      round_row_fraction(std::max(min_row_count, cycle_budget / costs.estimate_gram_row(
                                                                    shape, uses_single_precision)) /
                         row_count),
      uses_single_precision};
}

HessianApproximation HessianApproximation::make_more_accurate() const {
  return {round_row_fraction(4 * row_fraction), single_precision && row_fraction < 1};
}

double HessianApproximation::estimate_cost(const CostModel& costs, const Shape& shape) const {
  return costs.estimate_hessian(shape, row_fraction, single_precision);
}

LossEvaluation HessianApproximation::make_evaluation_spec(const Objective& objective,
                                                          std::span<const double> curvatures,
                                                          bool is_block_diagonal) const {
  if (grouping != Grouping::none) return {.hessian = make_grouped_spec(objective)};
  HessianSpec spec{is_block_diagonal, single_precision, {}, row_fraction};
  if (row_fraction == 1) return {.hessian = spec};
  // Every class gets the same expected row count, whatever its frequency or curvature.
  const double row_count = row_fraction * static_cast<double>(objective.get_shape().row_count) /
                           (is_block_diagonal ? 1 : static_cast<double>(curvatures.size()));
  const double squared_norm = objective.get_parameterization().mean_square.sum();
  for (const double curvature : curvatures)
    spec.sampling_rates.push_back(row_count / (curvature * squared_norm));
  return {.hessian = std::move(spec)};
}

}  // namespace gradfit::solver
