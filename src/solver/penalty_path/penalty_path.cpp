#include "solver/penalty_path/penalty_path.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/penalty_path/sufficient_statistics.hpp"
#include "solver/proximal/duality_gap.hpp"
#include "solver/proximal/exact_sign_penalty.hpp"

namespace gradfit::solver {
namespace {

constexpr std::size_t max_statistics_value_count = 1 << 25;  // Of all their matrices: 270 MB.

/// Returns the objective value and relative duality gap of `theta`. `objective` needs an L1
/// penalty.
Report evaluate_from_statistics(const SufficientStatistics& statistics, const Objective& objective,
                                std::span<const Interval> bounds, const Vector& theta) {
  Evaluation point = statistics.evaluate(theta);
  point.value = point.sums.loss + objective.compute_penalty(theta);
  point.gradient += objective.get_l2_weights().cwiseProduct(theta);
  // At a bound, the dual constraint is one-sided.
  for (Index j = 0; j < std::ssize(bounds); ++j) {
    if (theta[j] == 0 && (point.gradient[j] > 0 ? bounds[j].low : bounds[j].high) == 0)
      point.gradient[j] = 0;
  }
  Report report;
  report.status = Status::converged;
  report.iterations = 1;
  report.objective = point.value;
  report.gap =
      compute_duality_gap(objective, point).get_min() / objective.get_gap_scale(point.value);
  return report;
}

/// Solves `penalties` in order, and stops at the first whose gap exceeds `tolerance`.
std::vector<Solution> solve_path_segment(SufficientStatistics statistics,
                                         const Objective& unpenalized,
                                         std::span<const Interval> bounds,
                                         std::span<const Penalty> penalties, double tolerance) {
  Parameterization parameterization = unpenalized.get_parameterization();
  Vector theta = Vector::Zero(unpenalized.size());
  SupportFactor factor;
  const auto minimize_current = [&] {
    statistics.minimize(parameterization, bounds, theta, unpenalized.get_thread_pool(), &factor);
    return evaluate_from_statistics(statistics, unpenalized.with_parameterization(parameterization),
                                    bounds, theta);
  };
  std::vector<Solution> solutions;
  for (const Penalty penalty : penalties) {
    parameterization.set_penalty(penalty);
    Report report = minimize_current();
    // The factor for an earlier L2 penalty is only a preconditioner, but often a sufficient one.
    if (!(report.gap <= tolerance)) {
      factor = {};
      report = minimize_current();
    }
    if (!(report.gap <= tolerance)) break;
    solutions.push_back({parameterization.to_original_units(theta), std::move(report)});
  }
  return solutions;
}

/// Returns the solutions of the first `penalties`, for as long as their gap is within `tolerance`.
std::vector<Solution> solve_from_statistics(const Objective& unpenalized,
                                            std::span<const Interval> bounds,
                                            std::span<const Penalty> penalties, double tolerance) {
  // One solve is mostly serial, so segments of the path run in parallel. Each starts cold, which
  // costs about five penalties if the data is tall, and copies the Hessian.
  constexpr std::size_t min_segment_size = 25;
  constexpr std::size_t max_segment_count = 4;
  constexpr std::size_t min_parallel_parameter_count =
      100;  // Below it, a path takes a millisecond.
  const Shape& shape = unpenalized.get_shape();
  const std::size_t parameter_count = shape.get_parameter_count();
  const bool is_divided =
      shape.row_count > parameter_count && parameter_count >= min_parallel_parameter_count &&
      max_segment_count * parameter_count * parameter_count <= max_statistics_value_count;
  const std::size_t segment_count =
      is_divided ? std::clamp(penalties.size() / min_segment_size, 1UZ, max_segment_count) : 1;
  const auto get_first_index = [&](std::size_t segment) {
    return penalties.size() * segment / segment_count;
  };

  SufficientStatistics statistics(unpenalized.get_dataset(), unpenalized.get_scaling());
  if (segment_count == 1)
    return solve_path_segment(std::move(statistics), unpenalized, bounds, penalties, tolerance);
  std::vector<std::vector<Solution>> segments(segment_count);
  unpenalized.get_thread_pool().for_each(segment_count, [&](std::size_t job) {
    const std::size_t segment = segment_count - 1 - job;  // The smallest penalties take longest.
    segments[segment] = solve_path_segment(
        statistics, unpenalized, bounds,
        penalties.first(get_first_index(segment + 1)).subspan(get_first_index(segment)), tolerance);
  });
  std::vector<Solution> solutions;
  for (std::size_t k = 0; k < segment_count && solutions.size() == get_first_index(k); ++k)
    solutions.append_range(segments[k] | std::views::as_rvalue);
  return solutions;
}

}  // namespace

bool are_statistics_cheaper(const Objective& objective, std::span<const Interval> bounds,
                            std::size_t penalty_count, bool has_l1, std::size_t fold_count) {
  constexpr double passes_per_path = 300;
  const Dataset& dataset = objective.get_dataset();
  const Shape& shape = dataset.get_shape();
  const bool is_tall = shape.row_count > shape.feature_count;
  // An L1 penalty leaves at most as many nonzero coefficients as rows, and on average a quarter
  // of the work.
  const double factor_cost =
      has_l1 ? estimate_factorization(std::min(shape.get_parameter_count(), shape.row_count)) / 4
             : estimate_factorization(shape.get_parameter_count()) / (is_tall ? 4 : 1);
  const double path_cost = static_cast<double>(penalty_count) * factor_cost;
  return objective.is_quadratic() && has_only_sign_constraints(bounds) &&
         shape.get_parameter_count() * shape.get_parameter_count() * fold_count <=
             max_statistics_value_count &&
         dataset.estimate_hessian() / static_cast<double>(fold_count) + path_cost <
             passes_per_path * std::max(dataset.estimate_pass(), negligible_cycles / 10);
}

std::size_t solve_path_on_rows(const Problem& problem, std::span<const Penalty> penalties,
                               const OptimumSettings& settings, Equations start,
                               const SolutionVisitor& visit, const Monitor& monitor) {
  std::size_t solved_count = 0;
  bool should_continue = true;
  Equations last_solution = std::move(start);
  while (should_continue && solved_count < penalties.size()) {
    Parameterization parameterization = make_default_parameterization(
        problem.with_penalty({penalties[solved_count].l1, penalties.back().l2}));
    parameterization.set_penalty(penalties[solved_count]);
    Objective objective(problem.train, problem.spec.loss, std::move(parameterization));
    const auto advance_path = [&](const Vector& theta,
                                  const Report& report) -> std::optional<Penalty> {
      last_solution = objective.get_parameterization().to_original_units(theta);
      should_continue = visit(last_solution, report);
      if (++solved_count == penalties.size() || !should_continue) return {};
      const Penalty penalty = penalties[solved_count];
      const bool has_same_terms =
          (penalty.l1 > 0) == objective.has_l1() &&
          (penalty.l2 > 0 || problem.spec.stabilizing_l2 > 0) == objective.has_l2();
      return has_same_terms ? std::optional(penalty) : std::nullopt;
    };
    const StartPoint start_point{
        last_solution.empty() ? objective.compute_null_model()
                              : objective.get_parameterization().to_scaled_units(last_solution),
        objective.compute_null_curvatures()};
    MinimizerSettings minimizer_settings{.tolerance = settings.tolerance,
                                         .max_iterations = settings.max_iterations,
                                         .monitor = monitor,
                                         .bounds = problem.bounds,
                                         .later_penalties = penalties.subspan(solved_count + 1)};
    if (problem.bounds.empty()) minimizer_settings.get_next_penalty = advance_path;
    const MinimizerResult result = minimize(objective, start_point, minimizer_settings);
    if (!problem.bounds.empty()) advance_path(result.point.theta, result.report);
  }
  return solved_count;
}

std::vector<Solution> solve_path(const Problem& problem, std::span<const Penalty> penalties,
                                 const OptimumSettings& settings, const Equations& start) {
  const Objective unpenalized = make_default_objective(problem.with_penalty({}));
  const std::span<const Penalty> l1_penalties(penalties.begin(),
                                              std::ranges::find(penalties, 0.0, &Penalty::l1));
  std::vector<Solution> solutions;
  if (!l1_penalties.empty() &&
      are_statistics_cheaper(unpenalized, problem.bounds, l1_penalties.size(), true, 1))
    solutions =
        solve_from_statistics(unpenalized, problem.bounds, l1_penalties, settings.tolerance);
  solve_path_on_rows(problem, penalties.subspan(solutions.size()), settings,
                     solutions.empty() ? start : solutions.back().equations,
                     [&](const Equations& equations, const Report& report) {
                       solutions.push_back({equations, report});
                       return true;
                     });
  return solutions;
}

}  // namespace gradfit::solver
