#include "solver/solve.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <string>
#include <utility>

#include "core/diagnostic.hpp"
#include "loss/loss.hpp"
#include "options/options.hpp"
#include "reduction/cost_model.hpp"
#include "solver/cross_validation/cross_validation.hpp"
#include "solver/first_order/first_order.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/newton/robust_scale.hpp"
#include "solver/objective.hpp"
#include "solver/unpenalized/unpenalized_fit.hpp"

namespace gradfit::solver {
namespace {

/// Whether to measure the gap of a first-order run with the default solver. Such a run stops when
/// progress is slow, possibly far from the optimum. The measurement is skipped if it would
/// noticeably slow a short run of fixed length.
bool can_measure_gap(const Problem& problem, const Options& options, const Report& report) {
  constexpr double min_pass_count = 30;  // Several times what the default solver takes.
  const LossSpec& loss_spec = problem.spec.loss;
  const bool is_zero_loss = loss_spec.family == Loss::huber && loss_spec.parameter == 0;
  if (!loss::get_traits(loss_spec).is_smooth || is_zero_loss || options.resume) return false;
  return report.stopped_early || problem.train.get_pass_count() >= min_pass_count ||
         problem.train.estimate_hessian() <= negligible_cycles;
}

/// Solves `problem` with the default solver, and sets the gap, status and message of the
/// first-order `solution` from that optimum. If a self-tuning run stopped early above the tolerance
/// and has no validation set, the optimum replaces its coefficients.
void compare_with_optimum(const Problem& problem, const Options& options, Solution& solution) {
  constexpr double default_max_gap = 1e-4;  // Coefficients then agree to about 1%.
  Report& report = solution.report;
  Solution reference = find_optimum(problem, {.computes_singular_values = options.singular_values});
  if (reference.report.status == Status::separable) {
    report.separating_features = reference.report.separating_features;
    report.message = reference.report.message;
  }
  if (reference.report.status != Status::converged) return;

  const Objective objective = make_unbounded_objective(problem);
  const double optimum = reference.report.objective;
  const double gap = std::max(0.0, report.objective - optimum) / objective.get_gap_scale(optimum);
  const double max_gap =
      options.self_tuning == true ? options.tol.value_or(default_max_gap) : default_max_gap;
  // A relative gap is unattainable if the optimum is only rounding error.
  constexpr double exact_fit_fraction = 1e-20;
  const bool is_near_optimum =
      gap <= max_gap ||
      (optimum <= exact_fit_fraction * objective.get_null_loss_scale() &&
       report.objective <= default_max_gap * default_max_gap * objective.get_null_loss_scale());
  report.gap = gap;
  if (is_near_optimum && report.stopped_early) report.status = Status::converged;
  if (is_near_optimum) return;
  if (options.self_tuning == true && report.stopped_early && problem.validation == nullptr) {
    solution.equations = std::move(reference.equations);
    report.status = Status::converged;
    report.objective = optimum;
    report.gap = reference.report.gap;
    report.message =
        "stochastic gradient descent stopped before the optimum, so the default solver finished";
    return;
  }
  set_message(
      report,
      make_diagnostic("the objective is {:.6g} and the optimum is {:.6g}; @solver(auto) reaches it",
                      report.objective, optimum));
}

Solution solve_first_order(const Problem& problem, const Options& options, const Equations& start,
                           const Monitor& monitor) {
  Solution solution = (is_stochastic(options) ? solve_with_sgd : solve_with_gradient_descent)(
      problem, options, start, monitor);
  if (is_success(solution.report.status) && can_measure_gap(problem, options, solution.report))
    compare_with_optimum(problem, options, solution);
  solution.report.passes += problem.train.get_pass_count();
  solution.report.rows = problem.train.get_shape().row_count;
  return solution;
}

/// Whether the features whose penalty factor is 0 separate the rows.
bool is_separable_despite_penalty(const Problem& problem) {
  if (problem.spec.penalty_factors.empty()) return false;
  Objective objective = make_default_objective(problem);
  return can_unpenalized_features_separate(objective) &&
         fit_unpenalized_features(objective, problem.bounds).report.status == Status::separable;
}

}  // namespace

std::vector<std::size_t> find_constant_features(const Problem& problem) {
  std::vector<std::size_t> features;
  for (const auto [j, column] : std::views::enumerate(problem.columns)) {
    if (is_uninformative_column(column, problem.spec)) features.push_back(j);
  }
  return features;
}

void add_convergence_note(const std::string& note, Report& report) {
  if (report.status == Status::converged)
    set_message(report, join_notes(get_message(report), note));
}

Solution solve(Problem problem, const Options& options, const Monitor& monitor) {
  const Shape& shape = problem.train.get_shape();
  Equations start;
  if (!options.start.empty()) start = unflatten_equations(options.start, shape.output_count);
  std::optional<EpsilonEstimate> estimate;
  if (needs_epsilon_estimate(options)) {
    // All candidate penalties must use the same epsilon.
    estimate =
        estimate_epsilon(uses_cross_validation(options)
                             ? problem.with_penalty({0, 1 / static_cast<double>(shape.row_count)})
                             : problem);
    problem.spec.loss.parameter = estimate->epsilon;
    if (options.solver == Solver::automatic && !estimate->approximate_fit.empty())
      start = std::move(estimate->approximate_fit);
  }
  std::optional<PenaltySelection> selection;
  if (uses_cross_validation(options)) {
    // No candidate has a finite optimum then, and any penalty gives the same report.
    if (const Problem ridge = problem.with_penalty({.l2 = 1}); is_separable_despite_penalty(ridge))
      return find_optimum(ridge, {});
    selection = cross_validate(problem, options);
    problem.spec.penalty = selection->penalty;
    start = std::move(selection->warm_start);
    if (monitor.progress) monitor.progress({Progress::Stage::initializing});
  }

  Solution solution =
      options.solver == Solver::automatic
          ? find_optimum(problem, make_default_solver_settings(options), start, monitor)
          : solve_first_order(problem, options, start, monitor);
  if (estimate) {
    solution.chosen.epsilon = estimate->epsilon;
    add_convergence_note(estimate->note, solution.report);
  }
  if (selection) {
    solution.chosen.penalty = selection->penalty;
    solution.cross_validation = std::move(selection->results);
  }
  return solution;
}

}  // namespace gradfit::solver
