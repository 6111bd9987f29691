#include "solver/proximal/proximal_newton.hpp"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/diagnostic.hpp"
#include "solver/newton/line_search.hpp"
#include "solver/proximal/duality_gap.hpp"
#include "solver/proximal/path_lookahead.hpp"
#include "solver/proximal/proximal_steps.hpp"
#include "solver/proximal/restricted_objective.hpp"

namespace gradfit::solver {
namespace {

/// Moves the backtracked `step` along `direction` towards the exact minimum, by bisection with at
/// most `max_pass_count` passes. A row of high leverage and a large margin has no curvature until a
/// step ends right at it, so after backtracking alone it would block the next step too.
void refine_short_step(Objective& objective, const Point& from, const Vector& direction,
                       const LossEvaluation& extra_sums, double max_pass_count,
                       LineSearchResult& step) {
  constexpr double max_backtracking_factor = 10;  // Of `run_line_search`.
  constexpr double max_bisection_count = 10;      // Gives the length to 0.2%.
  const auto is_descending = [&](const Point& point) {
    return (point.gradient + objective.get_l1_weights().cwiseProduct(point.theta.cwiseSign()))
               .dot(direction) < 0;
  };
  if (!is_descending(step.point)) return;
  double low = step.length;
  double high = std::min(1.0, max_backtracking_factor * low);
  for (int pass_count = 1; pass_count <= std::min(max_pass_count, max_bisection_count);
       ++pass_count) {
    const double length = std::sqrt(low * high);
    Evaluation point = objective.evaluate(from.theta + length * direction, extra_sums);
    (is_descending(point) ? low : high) = length;
    if (point.value < step.point.value) step = {std::move(point), length};
  }
}

/// The outer loop of proximal Newton: step, line search and duality-gap test. Where the working set
/// is a small part of the features, a step is a whole minimisation on a copy of its columns, by a
/// nested instance of this class.
class ProximalNewtonMinimizer : Minimizer {
 public:
  ProximalNewtonMinimizer(Objective& objective, const MinimizerSettings& settings,
                          ProximalSteps& steps, Evaluation start)
      : Minimizer(objective, settings), steps_(steps) {
    current_ = std::move(start);
  }

  /// Minimises, and then again for each penalty that `get_next_penalty` supplies.
  MinimizerResult run() && {
    record_start();
    if (steps_.needs_continuation() && std::isfinite(current_.value)) run_continuation();
    iterate_until_done();
    std::span<const Penalty> penalties = settings_.later_penalties;
    while (settings_.get_next_penalty) {
      const std::optional<Penalty> next = settings_.get_next_penalty(current_.theta, report_);
      if (!next) break;
      change_penalty(*next);
      if (!penalties.empty()) adopt_path_solution(std::exchange(penalties, penalties.subspan(1)));
      iterate_until_done();
    }
    return {std::move(current_), std::move(report_), {}};
  }

 private:
  /// Calls `minimize` with a nested minimiser on the working set, and returns the points that it
  /// returns, evaluated on the full objective.
  template <class Minimize>
  std::vector<Evaluation> minimize_restricted(double tolerance, const Minimize& minimize) {
    // Then the working set should be checked again.
    const std::int64_t max_iterations = std::min<std::int64_t>(50, settings_.max_iterations);
    RestrictedObjective restricted(objective_, steps_.get_working_set());
    Evaluation start = restricted.restrict_point(current_);
    restricted.get_objective().set_l1_multiplier(l1_multiplier_, start);
    constexpr double tolerance_fraction = 0.9;  // The gap on all features differs by rounding.
    const MinimizerSettings settings{.tolerance = tolerance_fraction * tolerance,
                                     .max_iterations = max_iterations,
                                     .skips_verification = true};
    steps_.begin_restriction(restricted.get_objective());
    ProximalNewtonMinimizer nested(restricted.get_objective(), settings, steps_, std::move(start));
    std::vector<Evaluation> points = minimize(nested);
    steps_.end_restriction();
    return restricted.expand_points(std::move(points));
  }

  /// Moves to the solution for the first of `penalties`, which is the current one, if it can be
  /// found together with those of later ones. The caller's duality-gap test has the last word.
  void adopt_path_solution(std::span<const Penalty> penalties) {
    constexpr int max_attempt_count = 3;  // Each attempt adds the features that the last missed.
    for (int attempt = 0; attempt < max_attempt_count && std::isfinite(current_.value); ++attempt) {
      if (lookahead_.pending.empty() || attempt > 0)
        solve_path_segment(lookahead_.select_segment(penalties));
      if (lookahead_.pending.empty()) break;
      report_.iterations += lookahead_.pending.front().iteration_count;
      current_ = lookahead_.pending.front().point;
      if (is_gap_within(settings_.tolerance, compute_duality_gap(objective_, current_).get_min()))
        break;
    }
    lookahead_.advance_penalty();
  }

  /// Replaces the pending solutions with those of `segment`, or with none if its working set is too
  /// large to copy.
  void solve_path_segment(std::span<const Penalty> segment) {
    // The forecast takes time, so it is skipped where not even an empty set would be copied.
    if (segment.size() == 1 || steps_.eliminates_levels() ||
        !RestrictedObjective::is_worthwhile(objective_, Shape()))
      return lookahead_.pending.clear();
    Evaluation forecast = current_;
    forecast.gradient = lookahead_.forecast_gradient(current_.gradient, segment);
    forecast.gradient.tail(objective_.get_output_count()).setZero();
    steps_.select_path_working_set(forecast, segment.size());
    lookahead_.pending.clear();
    if (!steps_.should_restrict()) return;

    const auto minimize_segment = [&](ProximalNewtonMinimizer& nested) {
      std::vector<Evaluation> points;
      for (const Penalty penalty : segment) {
        nested.change_penalty(penalty);
        nested.iterate_until_done();
        points.push_back(nested.current_);
        lookahead_.pending.push_back({{}, penalty.l1, nested.report_.iterations});
      }
      return points;
    };
    std::vector<Evaluation> points = minimize_restricted(settings_.tolerance, minimize_segment);
    steps_.handle_penalty_change(segment.back().l2 != segment.front().l2);
    for (std::size_t k = 0; k < points.size(); ++k)
      lookahead_.pending[k].point = std::move(points[k]);
  }

  void iterate_until_done() {
    std::optional<Status> status;
    while (!status) status = run_iteration();
    report_.status = *status;
    report_.objective = current_.value;
  }

  /// Switches to `penalty`, keeps the current iterate as a warm start, and resets the report.
  void change_penalty(Penalty penalty) {
    const Vector l2 = objective_.get_l2_weights();
    objective_.change_penalty(penalty, current_);
    steps_.handle_penalty_change(objective_.get_l2_weights() != l2);
    report_ = {};
    stagnation_detector_ = {};
    last_step_curvature_ = last_gap_ = infinity;
    refinement_count_ = recovery_count_ = 0;
  }

  /// Continuation: starts with a multiple of the L1 penalty, and reduces it as fast as the support
  /// can grow. Few signs then change per step, which keeps the subproblems easy.
  void run_continuation() {
    constexpr double min_multiplier = 1.25;  // A smaller one differs too little to be worth a pass.
    // Below 1, so that the loop terminates. Matrix-free steps correct fewer signs.
    const double max_multiplier_ratio = objective_.get_shape().is_sparse ? 0.8 : 0.5;
    double multiplier = infinity;
    while (report_.iterations < settings_.max_iterations / 2) {
      multiplier =
          std::min(max_multiplier_ratio * multiplier, steps_.find_next_l1_multiplier(current_));
      if (!(multiplier > min_multiplier)) break;
      set_l1_multiplier(multiplier);
      steps_.update_working_set(current_);
      steps_.should_restrict()
          ? take_restricted_step(0, &ProximalNewtonMinimizer::take_continuation_step)
          : take_continuation_step();
      set_l1_multiplier(1);
    }
  }

  /// Takes steps until one is not short.
  void take_continuation_step() {
    constexpr int max_attempt_count = 8;
    for (int attempt = 0; attempt < max_attempt_count; ++attempt) {
      if (attempt > 0) steps_.update_working_set(current_);
      if (take_newton_step(StepAccuracy::continuation) >= short_step_length) break;
    }
  }

  void set_l1_multiplier(double multiplier) {
    objective_.set_l1_multiplier(multiplier, current_);
    l1_multiplier_ = multiplier;
  }

  /// Moves to `point`, and reports its value under the final penalty.
  void accept_step(Evaluation point) {
    last_step_curvature_ = (point.gradient - current_.gradient).dot(point.theta - current_.theta);
    const double excess_penalty =
        l1_multiplier_ == 1
            ? 0
            : (1 - 1 / l1_multiplier_) * objective_.get_l1_weights().dot(point.theta.cwiseAbs());
    accept_point(std::move(point), excess_penalty);
  }

  /// Takes one step, to where `advance` moves a nested minimiser that has `tolerance`.
  void take_restricted_step(double tolerance, void (ProximalNewtonMinimizer::*advance)()) {
    const auto minimize = [&](ProximalNewtonMinimizer& nested) {
      (nested.*advance)();
      return std::vector{std::move(nested.current_)};
    };
    accept_step(std::move(minimize_restricted(tolerance, minimize).front()));
  }

  /// Takes one step from a point whose relative gap is `gap`. Returns false if none is possible.
  bool take_step(double gap) {
    // Above this gap the working set usually changes again, so an exact solution would be wasted.
    constexpr double min_inexact_gap = 0.01;
    constexpr double gap_reduction = 0.2;  // Per working set, while it changes.
    const bool is_new_set = steps_.update_working_set(current_);
    const bool is_distant = gap > min_inexact_gap;
    if (!steps_.should_restrict() || !(gap > settings_.tolerance)) {
      // One exact step finishes a quadratic on its final working set. A nested minimiser has a
      // looser tolerance than this only on a set that is expected to change.
      constexpr double max_final_tolerance = gap_reduction * min_inexact_gap / 2;
      const bool is_set_final = !is_new_set && settings_.tolerance < max_final_tolerance;
      const bool is_inexact = is_distant && !(objective_.is_quadratic() && is_set_final);
      return take_newton_step(is_inexact ? StepAccuracy::inexact : StepAccuracy::exact) > 0;
    }
    const Vector start = current_.theta;
    take_restricted_step(
        std::max(is_new_set && is_distant ? gap_reduction * gap : 0, settings_.tolerance),
        &ProximalNewtonMinimizer::iterate_until_done);
    return current_.theta != start;
  }

  /// Takes one step with a line search. Returns the step length, or 0 if the line search fails.
  double take_newton_step(StepAccuracy accuracy) {
    const Vector direction = steps_.compute_direction(current_, accuracy);
    std::optional<LineSearchResult> next =
        run_line_search(objective_, current_, direction, steps_.get_evaluation_spec());
    if (!next) {
      steps_.record_step_length(0);
      return 0;
    }
    if (next->is_full_step()) {
      if (auto extended = extend_step(objective_, current_, next->point, direction,
                                      steps_.get_evaluation_spec()))
        *next = std::move(*extended);
    } else if (!objective_.is_quadratic()) {
      refine_short_step(objective_, current_, direction, steps_.get_evaluation_spec(),
                        steps_.estimate_direction_pass_count() / 2, *next);
    }
    steps_.record_step_length(next->length);
    steps_.update_hessian(current_, next->point);
    accept_step(std::move(next->point));
    return next->length;
  }

  [[nodiscard]] bool is_gap_within(double tolerance, double gap) const {
    return gap <= tolerance * get_gap_scale();
  }

  /// Returns the final status, or `std::nullopt` to continue iterating.
  std::optional<Status> run_iteration() {
    if (!std::isfinite(current_.value)) return report_overflow();
    DualityGap gap = compute_duality_gap(objective_, current_);
    if (objective_.has_unpenalized_features() && is_gap_within(settings_.tolerance, gap.get_min()))
      gap = compute_duality_gap(objective_, current_, steps_.get_unpenalized_solver());
    report_.gap = gap.get_min() / get_gap_scale();
    if (is_gap_within(settings_.tolerance, gap.get_min())) {
      // If steps are cheap, refines until the coefficients have as many correct digits as the
      // value.
      constexpr int max_refinement_count = 2;  // Each doubles the number of correct digits.
      const bool needs_refinement = !settings_.skips_verification && steps_.is_step_cheap() &&
                                    settings_.tolerance <= default_tolerance &&
                                    !is_gap_within(settings_.tolerance, gap.rescaled) &&
                                    !is_at_iteration_limit() &&
                                    refinement_count_++ < max_refinement_count;
      if (needs_refinement && take_step(0)) return {};
      return Status::converged;
    }
    // If the last step was negligible and did not halve the gap, only rounding error may remain.
    constexpr double negligible_curvature = 1e-16;
    const bool is_stagnant = 2 * gap.get_min() > std::exchange(last_gap_, gap.get_min()) &&
                             last_step_curvature_ <= negligible_curvature * get_gap_scale();
    if (is_stagnant && is_converged_up_to_rounding(settings_.tolerance)) return Status::converged;
    constexpr std::int64_t slow_iteration_count = 100;  // Several times the usual count.
    if (report_.iterations >= slow_iteration_count / 2) steps_.rescale_damping(current_);
    if (report_.iterations >= slow_iteration_count && steps_.has_exceeded_factorization_cost())
      steps_.use_exact_hessian();
    if (is_at_iteration_limit()) return report_iteration_limit();
    if (stagnation_detector_.check_progress(current_.value, gap.get_min()) &&
        take_step(*report_.gap))
      return {};
    return recover_from_stall();
  }

  /// Tests the gap after the next step, net of rounding error. Reports it if it is within
  /// `tolerance`.
  bool is_converged_up_to_rounding(double tolerance) {
    steps_.update_working_set(current_);
    const double gap = compute_gap_after_step(
        objective_, current_, steps_.compute_direction(current_), steps_.get_unpenalized_solver());
    if (is_gap_within(tolerance, gap)) report_.gap = gap / get_gap_scale();
    return is_gap_within(tolerance, gap);
  }

  /// Handles a failed line search or stagnation by switching to the exact Hessian. Returns the
  /// final status, or `std::nullopt` to continue iterating.
  std::optional<Status> recover_from_stall() {
    stagnation_detector_.reset_step_count();
    if (is_converged_up_to_rounding(std::max(settings_.tolerance, default_tolerance)))
      return Status::converged;
    constexpr int max_recovery_count = 5;
    steps_.use_exact_hessian();
    if (recovery_count_++ < max_recovery_count) return {};
    return report_no_progress(make_diagnostic("@l1"));
  }

  ProximalSteps& steps_;
  PathLookahead lookahead_;
  double l1_multiplier_ = 1;
  double last_step_curvature_ = infinity;  ///< sᵀy of the last step.
  double last_gap_ = last_step_curvature_;
  int refinement_count_ = 0;
  int recovery_count_ = 0;
};

}  // namespace

MinimizerResult minimize_proximal_newton(Objective& objective, const StartPoint& start,
                                         const MinimizerSettings& settings) {
  ProximalSteps steps(objective);
  Evaluation point = evaluate_on_support(objective, start.theta, steps.get_evaluation_spec());
  return ProximalNewtonMinimizer(objective, settings, steps, std::move(point)).run();
}

}  // namespace gradfit::solver
