#include "solver/bounds/active_set_minimizer.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/diagnostic.hpp"
#include "reduction/cost_model.hpp"
#include "solver/bounds/dual_newton.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/proximal/exact_sign_penalty.hpp"

namespace gradfit::solver {
namespace {

/// At this relative gap the gradient has 11 correct digits, close to the accuracy of a long sum.
constexpr double min_subproblem_gap = 1e-22;
constexpr double unset_value = std::numeric_limits<double>::max();

/// Primal active-set method for bound constraints. An active coefficient is fixed at a bound; the
/// subproblem is the unconstrained minimization over the other (free) coefficients.
class ActiveSetMinimizer : Minimizer {
 public:
  ActiveSetMinimizer(Objective& objective, const MinimizerSettings& settings)
      : Minimizer(objective, settings),
        lower_bounds_(Vector::Constant(objective.size(), -HUGE_VAL)),
        upper_bounds_(-lower_bounds_),
        is_active_(objective.size()) {
    const std::vector<double>& scale = objective.get_scaling().scale;
    for (std::size_t j = 0; j < settings.bounds.size(); ++j) {
      if (scale[j] == 0) continue;
      lower_bounds_[static_cast<Index>(j)] = settings.bounds[j].low / scale[j];
      upper_bounds_[static_cast<Index>(j)] = settings.bounds[j].high / scale[j];
    }
  }

  /// Minimizes from `start`. `uses_exact_penalty` is passed to `estimate_optimum`.
  MinimizerResult run(const StartPoint& start, bool uses_exact_penalty) && {
    current_ = objective_.evaluate(clamp_to_bounds(start.theta));
    record_start();
    std::optional<Status> status;
    if (!std::isfinite(current_.value)) status = report_overflow();
    const std::optional<Vector> estimate =
        status ? std::nullopt : estimate_optimum(uses_exact_penalty);
    if (estimate) status = take_warm_start(*estimate);
    for (Index j = 0; j < objective_.size(); ++j) is_active_[j] = is_at_bound(j);
    // A duplicate of a free column has zero gradient at the optimum, and must be free too so that
    // the two share the coefficient.
    for (const Index j :
         find_kkt_violations(estimate ? estimate_gradient_error(min_subproblem_gap) : 0, current_))
      is_active_[j] = false;
    while (!status) status = take_step();
    report_.status = *status;
    report_.objective = current_.value;
    return {std::move(current_), std::move(report_), {}};
  }

  /// Whether to warm start with the exact penalty. Each active-set change costs a solve, so on
  /// large data it is faster to find many active sign constraints at once.
  [[nodiscard]] bool has_many_sign_constraints() const {
    // Without a penalty, other losses need separation detection, which observes rows as they
    // saturate. The warm start would skip those iterations.
    if (!objective_.is_quadratic() && !objective_.has_l2() && !objective_.has_l1()) return false;
    constexpr std::ptrdiff_t min_constraint_count = 8;
    const auto constraint_count = std::ranges::count_if(
        settings_.bounds, [](Interval bound) { return bound.low == 0 || bound.high == 0; });
    return constraint_count >= min_constraint_count &&
           has_only_sign_constraints(settings_.bounds) &&
           objective_.get_dataset().estimate_hessian() > negligible_cycles / 10;
  }

 private:
  /// Returns a point with nearly the optimal active set, if a method that changes many bounds per
  /// step applies. `uses_exact_penalty` enables the one for sign constraints.
  [[nodiscard]] std::optional<Vector> estimate_optimum(bool uses_exact_penalty) const {
    std::optional<Vector> theta;
    if (is_dual_newton_cost_effective(objective_))
      theta = minimize_by_dual_newton(objective_, lower_bounds_, upper_bounds_);
    if (theta || !uses_exact_penalty) return theta;
    return minimize_with_exact_sign_penalty(objective_, current_, settings_.bounds,
                                            settings_.tolerance);
  }

  /// Moves to `theta` if that is better, recorded as one step. Returns the final status, or
  /// `std::nullopt` to continue iterating.
  std::optional<Status> take_warm_start(const Vector& theta) {
    Evaluation candidate = objective_.evaluate(clamp_to_bounds(theta));
    if (candidate.value < current_.value) accept_point(std::move(candidate));
    if (!objective_.is_quadratic() || is_significant_decrease(current_.value, 0)) return {};
    report_.gap = current_.value / get_gap_scale();  // The loss is ≥ 0.
    return Status::converged;
  }

  [[nodiscard]] Vector clamp_to_bounds(const Vector& theta) const {
    return theta.cwiseMax(lower_bounds_).cwiseMin(upper_bounds_);
  }

  [[nodiscard]] bool is_at_bound(Index j) const {
    return current_.theta[j] == lower_bounds_[j] || current_.theta[j] == upper_bounds_[j];
  }

  /// The gradient error when the free coefficients are `gap` above their optimum. In these units,
  /// minimizing over one coefficient decreases the relative objective by its squared gradient.
  static double estimate_gradient_error(double gap) {
    constexpr double safety_factor = 2;  // The gap and each column's curvature are estimates.
    return safety_factor * std::sqrt(gap);
  }

  /// The active coefficients whose derivative in the feasible direction is below `limit`, in the
  /// units of `estimate_gradient_error`.
  [[nodiscard]] std::vector<Index> find_kkt_violations(double limit,
                                                       const Evaluation& point) const {
    const double unit = std::sqrt(2 * point.sums.sum_curvatures()) *
                        std::sqrt(objective_.get_gap_scale(point.value));
    const double threshold = unit * limit;
    std::vector<Index> indices;
    for (Index j = 0; j < objective_.size(); ++j) {
      if (!is_active_[j] || lower_bounds_[j] == upper_bounds_[j]) continue;
      const double theta = point.theta[j];
      const double inward_sign = theta == lower_bounds_[j] ? 1 : -1;
      const double l1 = objective_.has_l1() ? objective_.get_l1_weights()[j] : 0;
      const double derivative =
          inward_sign * point.gradient[j] + (inward_sign * theta >= 0 ? l1 : -l1);
      if (derivative < threshold * std::sqrt(objective_.get_parameterization().mean_square[j]))
        indices.push_back(j);
    }
    return indices;
  }

  /// Whether every active coefficient satisfies the KKT conditions at `point`. For a column nearly
  /// collinear with the free ones, a large decrease can be within the gradient error, so each
  /// derivative must exceed that error unless `gap` is at the precision limit.
  [[nodiscard]] bool is_active_set_optimal(const Evaluation& point, double gap) const {
    if (!is_significant_decrease(point.value, 0)) return true;  // The loss is ≥ 0.
    return find_kkt_violations(is_at_precision_limit(gap) ? 0 : estimate_gradient_error(gap), point)
        .empty();
  }

  [[nodiscard]] bool is_at_precision_limit(double gap) const {
    return std::min(subproblem_tolerance_, gap) <= min_subproblem_gap;
  }

  [[nodiscard]] bool is_significant_decrease(double from, double to) const {
    return from - to > settings_.tolerance * objective_.get_gap_scale(from);
  }

  /// At the subproblem's optimum, frees the coefficients that violate the KKT conditions, or
  /// tightens the subproblem's tolerance. Returns the final status, or `std::nullopt` to continue
  /// iterating.
  std::optional<Status> release_bounds(double gap) {
    constexpr double tolerance_factor = 1e-4;  // Two more digits of the gradient.
    if (is_active_set_optimal(current_, gap)) return release_degenerate_bounds();
    const bool has_certain_violation =
        !find_kkt_violations(-estimate_gradient_error(std::max(gap, min_subproblem_gap)), current_)
             .empty();
    const bool has_decreased =
        is_significant_decrease(std::exchange(last_release_value_, current_.value), current_.value);
    // With an inexact subproblem solution, the active set could cycle.
    if (!is_at_precision_limit(gap) && !(has_certain_violation && has_decreased)) {
      subproblem_tolerance_ =
          std::max(min_subproblem_gap, tolerance_factor * std::min(subproblem_tolerance_, gap));
      last_release_value_ = unset_value;
      return {};
    }
    // The uncertain violations have already been released once, without a decrease.
    if (!has_certain_violation && !has_decreased) return release_degenerate_bounds();
    if (!stagnation_detector_.check_progress(current_.value, HUGE_VAL)) {
      report_.gap.reset();
      return report_stall(
          make_diagnostic("no step within the bounds improves the fit; the columns may be "
                          "nearly collinear; drop one, or add a stronger penalty with @l2"));
    }
    // Even a tiny derivative may come from rows that this column separates.
    for (const Index j : find_kkt_violations(0, current_)) is_active_[j] = false;
    return {};
  }

  /// Frees, a few times at most, the active coefficients whose derivative is rounding error of
  /// either sign. They may separate saturated rows, which only a solve can detect. Returns the
  /// final status, or `std::nullopt` to continue iterating.
  std::optional<Status> release_degenerate_bounds() {
    // A solve can reactivate the separating column while it moves the others.
    constexpr int max_release_count = 10;
    if (!objective_.can_separate() || ++degenerate_release_count_ > max_release_count)
      return Status::converged;
    const std::vector<Index> degenerate_indices =
        find_kkt_violations(estimate_gradient_error(min_subproblem_gap), current_);
    for (const Index j : degenerate_indices) is_active_[j] = false;
    return degenerate_indices.empty() ? std::optional(Status::converged) : std::nullopt;
  }

  /// Minimizes over the free coefficients, ignoring their bounds.
  MinimizerResult solve_subproblem() {
    Parameterization parameterization = objective_.get_parameterization();
    Vector fixed_theta = Vector::Zero(objective_.size());
    for (Index j = 0; j < fixed_theta.size(); ++j) {
      if (!is_active_[j]) continue;
      fixed_theta[j] = current_.theta[j];
      parameterization.fix_coefficient(j, fixed_theta[j] * parameterization.scaling.scale[j]);
    }
    Objective subproblem = objective_.with_parameterization(std::move(parameterization));
    MinimizerResult result =
        minimize(subproblem, {current_.theta - fixed_theta, current_.sums.curvatures},
                 {subproblem_tolerance_, settings_.max_iterations});
    result.point.theta += fixed_theta;
    const double subproblem_gap_scale = subproblem.get_gap_scale(result.point.value);
    result.point.value += objective_.compute_penalty(fixed_theta);
    Report& report = result.report;
    if (!report.gap) return result;
    *report.gap *= subproblem_gap_scale / objective_.get_gap_scale(result.point.value);
    // A duality gap is an upper bound, so the result is usable if it meets the overall tolerance.
    if (subproblem.has_l1() && report.status == Status::stalled &&
        *report.gap <= settings_.tolerance) {
      report.status = Status::converged;
      report.message.clear();
    }
    return result;
  }

  /// The step length along `direction` at which coefficient `j` reaches a bound.
  [[nodiscard]] double compute_max_step_length(Index j, const Vector& direction) const {
    if (direction[j] == 0) return HUGE_VAL;
    return ((direction[j] > 0 ? upper_bounds_ : lower_bounds_)[j] - current_.theta[j]) /
           direction[j];
  }

  /// The objective at `theta`, with its smooth part linearized at `current_`.
  [[nodiscard]] double evaluate_linearization(const Vector& theta) const {
    const double l1_change =
        objective_.has_l1()
            ? objective_.get_l1_weights().dot(theta.cwiseAbs() - current_.theta.cwiseAbs())
            : 0;
    return current_.value + current_.gradient.dot(theta - current_.theta) + l1_change;
  }

  /// Projected line search along `direction`, backtracking from `length`. The coefficients that
  /// reach a bound become active.
  void take_projected_step(const Vector& direction, double length) {
    constexpr int max_trial_count = 12;
    constexpr double min_shrink_factor = 0.2;  // Times the loop's 1/2, the usual safeguard of 0.1.
    double first_breakpoint = HUGE_VAL;
    for (Index j = 0; j < direction.size(); ++j)
      first_breakpoint = std::min(first_breakpoint, compute_max_step_length(j, direction));
    for (int trial = 0;; ++trial, length /= 2) {
      // By convexity, the objective decreases up to the first breakpoint.
      const bool skips_decrease_test = length <= first_breakpoint || trial == max_trial_count;
      if (skips_decrease_test) length = first_breakpoint;
      Vector theta = current_.theta + length * direction;
      std::vector<Index> blocking_indices;
      for (Index j = 0; j < theta.size(); ++j) {
        if (compute_max_step_length(j, direction) > length) continue;
        theta[j] = (direction[j] > 0 ? upper_bounds_ : lower_bounds_)[j];
        blocking_indices.push_back(j);
      }
      theta = clamp_to_bounds(theta);
      // The linearization is a lower bound on the objective, and needs no pass.
      if (!skips_decrease_test &&
          !is_significant_decrease(current_.value, evaluate_linearization(theta)))
        continue;
      Evaluation candidate = objective_.evaluate(std::move(theta));
      if (!skips_decrease_test && !(candidate.value < current_.value)) {
        // The next trial is the minimum of the quadratic interpolant.
        const double predicted_decrease = current_.value - evaluate_linearization(candidate.theta);
        length *=
            std::fmax(min_shrink_factor,
                      predicted_decrease / (candidate.value - current_.value + predicted_decrease));
        continue;
      }
      for (const Index j : blocking_indices) is_active_[j] = true;
      return accept_point(std::move(candidate));
    }
  }

  /// One active-set iteration. Returns the final status, or `std::nullopt` to continue iterating.
  std::optional<Status> take_step() {
    if (is_at_iteration_limit()) return report_iteration_limit();
    MinimizerResult result = solve_subproblem();
    const bool is_feasible = result.point.theta == clamp_to_bounds(result.point.theta);
    const Status status = result.report.status;
    if (!is_feasible && !certifies_current_point(result)) {
      take_projected_step(result.point.theta - current_.theta, 1);
      return {};
    }
    if (is_feasible) accept_point(objective_.evaluate(result.point.theta));
    if (status == Status::separable && is_blocked_by_bound(result.recession_direction)) {
      take_projected_step(result.recession_direction, 0);
      return {};
    }
    report_.gap = result.report.gap;
    set_message(report_, get_message(result.report));
    report_.separating_features = std::move(result.report.separating_features);
    report_.collinear_features = std::move(result.report.collinear_features);
    if (status != Status::converged || !is_feasible) return status;
    return release_bounds(report_.gap.value_or(0));
  }

  /// Whether the infeasible subproblem optimum `result` proves that `current_` is optimal.
  bool certifies_current_point(const MinimizerResult& result) {
    return result.report.status == Status::converged &&
           !is_significant_decrease(current_.value, result.point.value) &&
           is_active_set_optimal(objective_.evaluate(result.point.theta),
                                 result.report.gap.value_or(0));
  }

  [[nodiscard]] bool is_blocked_by_bound(const Vector& direction) const {
    for (Index j = 0; j < direction.size(); ++j) {
      if (std::isfinite(compute_max_step_length(j, direction))) return true;
    }
    return false;
  }

  Vector lower_bounds_;
  Vector upper_bounds_;
  std::vector<bool> is_active_;
  double subproblem_tolerance_ = settings_.tolerance;
  double last_release_value_ = unset_value;
  int degenerate_release_count_ = 0;
};

}  // namespace

MinimizerResult minimize_with_bounds(Objective& objective, const StartPoint& start,
                                     const MinimizerSettings& settings) {
  if (ActiveSetMinimizer minimizer(objective, settings); minimizer.has_many_sign_constraints()) {
    MinimizerResult result = std::move(minimizer).run(start, true);
    // After the warm start, many rows may be saturated and give Newton's method no curvature, so
    // retry without it.
    if (result.report.status != Status::stalled || objective.is_quadratic()) return result;
    if (settings.path_recorder != nullptr) settings.path_recorder->snapshots.clear();
  }
  return ActiveSetMinimizer(objective, settings).run(start, false);
}

}  // namespace gradfit::solver
