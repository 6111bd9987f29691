#include "solver/multi_target/multi_target.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/multi_target/shared_factor.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/singular_values.hpp"
#include "solver/newton/woodbury_preconditioner.hpp"

namespace gradfit::solver {
namespace {

/// Returns the dual factor for wide data and the primal one otherwise, or null if conjugate
/// gradients on each target would be cheaper.
std::unique_ptr<SharedFactor> choose_factor(const ScaledTargets& targets, double l2) {
  constexpr double cg_pass_count = 60;  // What conjugate gradients usually need for one target.
  const Dataset& dataset = targets.objective.get_dataset();
  const Shape& shape = dataset.get_shape();
  const Matrix& x = targets.rows.x;
  const double budget =
      std::max(negligible_cycles, cg_pass_count * static_cast<double>(targets.get_target_count()) *
                                      dataset.estimate_pass());
  const bool is_wide = x.rows <= std::min(shape.feature_count, max_factored_parameter_count) &&
                       count_stored_entries(x) > 0 && count_stored_entries(x) <= INT_MAX;
  if (is_wide)
    return WoodburyPreconditioner::estimate_cost(dataset, x.rows) <= budget
               ? make_dual_factor(targets, l2)
               : nullptr;
  return shape.get_parameter_count() <= max_factored_parameter_count &&
                 dataset.estimate_hessian() <= budget
             ? make_primal_factor(targets)
             : nullptr;
}

/// The solution, objective value and gap of each target.
struct RefinementResult {
  DenseMatrix theta;
  Eigen::ArrayXd values;
  Eigen::ArrayXd gaps;  ///< Relative.
  std::int64_t step_count = 1;
};

/// Takes a Newton step from zero, followed by iterative refinement. Each gap is relative to the
/// larger of the objective value and its entry of `min_gap_scales`.
RefinementResult solve_and_refine(SharedFactor& factor, const Objective& objective,
                                  const Eigen::ArrayXd& min_gap_scales,
                                  const OptimumSettings& settings) {
  // The first step is exact up to rounding, and each further one gains six digits.
  const std::int64_t max_step_count = std::min<std::int64_t>(4, settings.max_iterations);
  const double tolerance = settings.tolerance;
  // At this gap, the coefficients are accurate to `tolerance`.
  const double refined_tolerance = tolerance * tolerance;
  // If this fraction of the loss remains, the subtraction below keeps eleven digits.
  constexpr double min_remaining_fraction = 1e-4;

  RefinementResult result;
  const LossesAndGaps initial = factor.evaluate(result.theta);
  factor.take_step(result.theta);
  result.values = initial.losses - initial.gaps;
  result.gaps =
      factor.first_step_error * initial.losses.array() / result.values.max(min_gap_scales);
  if ((result.gaps <= refined_tolerance &&
       result.values >= min_remaining_fraction * initial.losses.array())
          .all())
    return result;
  while (true) {
    const LossesAndGaps current = factor.evaluate(result.theta);
    for (Index k = 0; k < result.values.size(); ++k)
      result.values[k] = current.losses[k] + objective.compute_penalty(result.theta.col(k));
    result.gaps = current.gaps.array() / result.values.max(min_gap_scales);
    if (result.step_count == max_step_count ||
        !(current.gaps.array() > refined_tolerance * initial.losses.array() ||
          result.gaps > tolerance)
             .any())
      return result;
    factor.take_step(result.theta);  // If the gap is already small, the result needs no check.
    ++result.step_count;
    if (!(result.gaps > tolerance).any()) return result;
  }
}

}  // namespace

std::vector<std::optional<Solution>> solve_multi_target(const Problem& problem,
                                                        const MultiTargetData& targets,
                                                        const OptimumSettings& settings) {
  Objective objective = make_unbounded_objective(problem);
  std::vector<double> shifts;
  Eigen::ArrayXd min_gap_scales(targets.summaries.size());
  for (const ColumnSummary& target : targets.summaries) {
    min_gap_scales[std::ssize(shifts)] = std::max(
        min_gap_scale_fraction * compute_null_mean_squared_error(target, objective.has_intercept()),
        min_normal);
    shifts.push_back(objective.has_intercept() ? target.approximate_median : 0);
  }
  const ScaledTargets scaled_targets{targets,
                                     problem.train.get_resident_rows().value(),
                                     objective,
                                     {&objective.get_scaling(), targets.values, shifts}};
  std::vector<std::optional<Solution>> solutions(shifts.size());
  const std::unique_ptr<SharedFactor> factor =
      choose_factor(scaled_targets, problem.spec.penalty.l2);
  if (!factor) return solutions;

  const auto [theta, values, gaps, step_count] =
      solve_and_refine(*factor, objective, min_gap_scales, settings);
  Parameterization parameterization = objective.get_parameterization();
  for (Index k = 0; k < theta.cols(); ++k) {
    if (!(gaps[k] <= settings.tolerance) || !std::isfinite(values[k])) continue;
    parameterization.scaling.target_shift = shifts[k];
    Equations equations = parameterization.to_original_units(theta.col(k));
    if (!as_vector(equations[0].coefficients).allFinite()) continue;
    Report& report = solutions[k].emplace(Solution{std::move(equations), {}}).report;
    report.status = Status::converged;
    report.iterations = step_count;
    report.objective = values[k];
    report.gap = gaps[k];
    report.rows = objective.get_shape().row_count;
    if (!objective.has_l2()) report.rank = factor->rank;
    if (k == 0 && settings.computes_singular_values && can_compute_singular_values(objective))
      report.singular_values = compute_singular_values(objective, std::move(factor->hessian));
  }
  return solutions;
}

}  // namespace gradfit::solver
