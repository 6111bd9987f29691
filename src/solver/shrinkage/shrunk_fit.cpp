#include "solver/shrinkage/shrunk_fit.hpp"

#include <cmath>
#include <string>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/newton/robust_scale.hpp"
#include "solver/rounding.hpp"
#include "solver/shrinkage/reml.hpp"

namespace gradfit::solver {

ShrunkSolution solve_with_shrinkage(Problem problem, const PenaltyGroups& groups,
                                    const Options& options, const Monitor& monitor) {
  if (monitor.progress) monitor.progress({Progress::Stage::shrinking});
  std::vector columns(std::from_range, problem.columns);
  Problem penalized = problem.with_penalty({.l2 = 1});  // Each column's factor is its penalty.
  penalized.columns = columns;
  std::vector<ColumnSummary> unpenalized_columns;
  if (groups.smooth) {  // Like indicators, their nonlinear features are not standardized.
    unpenalized_columns = columns;
    for (std::size_t j = 0; j < columns.size(); ++j)
      unpenalized_columns[j].is_indicator |= groups.is_nonlinear(j);
    problem.spec.penalty = {};
    problem.columns = unpenalized_columns;
  }
  OptimumSettings settings = make_default_solver_settings(options);
  const loss::Traits traits = loss::get_traits(problem.spec.loss);
  RemlEstimate estimate;
  const auto adopt_estimate = [&] {
    // More digits would only be noise, and would depend on the order of the sums.
    constexpr int digit_count = 2;
    double effective_parameters = 1;
    for (GroupEstimate& group : estimate.groups) {
      group = {round_to_digits(group.l2, digit_count),
               std::round(10 * group.effective_parameters) / 10};
      effective_parameters += group.effective_parameters;
    }
    penalized.effective_parameter_count = effective_parameters;
    const auto& smooth = groups.smooth;
    if (smooth && smooth->explicit_l2 > 0) estimate.groups.back().l2 = smooth->explicit_l2;
    const double base_l2 =
        smooth && smooth->base_precision > 0 ? estimate.groups[smooth->base_group].l2 : 0;
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const double l2 = estimate.groups[groups.group_indices[j]].l2;
      columns[j].l2_factor =
          groups.is_nonlinear(j)
              ? compute_nonlinear_l2_factor(l2, base_l2, columns[j].standard_deviation,
                                            problem.spec.standardizes)
              : l2;
    }
  };

  // Huber's epsilon and the penalties depend on each other, so they are estimated in turn.
  const bool estimates_epsilon = needs_epsilon_estimate(options);
  constexpr int max_round_count = 4;
  constexpr double epsilon_tolerance = 0.2;  // The efficiency of the fit then changes by 2%.
  if (estimates_epsilon) problem.spec.loss.parameter = penalized.spec.loss.parameter = HUGE_VAL;
  const GroupScales scales = compute_group_scales(problem, groups);
  estimate.groups = make_initial_penalties(problem, groups, scales);
  // Without an intercept, the null model may be too far from the targets to be linearised.
  if (!problem.spec.has_intercept && traits.has_log_link) {
    adopt_estimate();
    estimate.equations = find_optimum(penalized, settings).equations;
  }
  std::string note;
  for (int round = 0; round < (estimates_epsilon ? max_round_count : 1); ++round) {
    if (estimates_epsilon) {
      adopt_estimate();
      EpsilonEstimate chosen = estimate_epsilon(penalized, estimate.equations);
      note = std::move(chosen.note);
      if (!chosen.approximate_fit.empty()) estimate.equations = std::move(chosen.approximate_fit);
      const double ratio = chosen.epsilon / problem.spec.loss.parameter;
      problem.spec.loss.parameter = penalized.spec.loss.parameter = chosen.epsilon;
      if (std::abs(ratio - 1) <= epsilon_tolerance) break;
    }
    estimate = estimate_penalties(problem, groups, scales, std::move(estimate));
  }
  if (monitor.progress) monitor.progress({Progress::Stage::initializing});
  if (estimate.is_exact_fit && traits.is_residual_based &&
      problem.train.estimate_hessian() <= negligible_cycles)
    return {solve(problem, options, monitor), {}};
  adopt_estimate();

  Equations start = std::move(estimate.equations);
  for (Equation& equation : start) equation.intercept_remainder.reset();
  if (!options.start.empty())
    start = unflatten_equations(options.start, problem.train.get_shape().output_count);
  if (estimate.hessian && options.start.empty() && problem.bounds.empty())
    settings.known_hessian = &*estimate.hessian;
  Solution solution = find_optimum(penalized, settings, start, monitor);
  if (estimates_epsilon) solution.chosen.epsilon = problem.spec.loss.parameter;
  add_convergence_note(note, solution.report);
  return {std::move(solution), std::move(estimate.groups)};
}

}  // namespace gradfit::solver
