#include "solver/newton/newton_minimizer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/diagnostic.hpp"
#include "reduction/cost_model.hpp"
#include "solver/newton/hessian_strategy.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/newton/known_hessian.hpp"
#include "solver/newton/line_search.hpp"
#include "solver/newton/separation.hpp"

namespace gradfit::solver {
namespace {

/// A Hessian remains valid for estimating the gap until some margin has changed by this multiple of
/// `Objective::get_curvature_length_scale`.
constexpr double max_relative_margin_change = 2;

/// If the Newton step changes every margin by less than 1, a finite optimum exists nearby. A small
/// gap alone does not prove that: the loss of separable rows and outliers decays as e^−margin while
/// the step stays long. The limit is below 1 to allow for an inexact Hessian.
constexpr double max_final_margin_change = 0.25;

/// Line-search Newton method. It takes steps from the inverse Hessian of `strategy_`, and decides
/// when to rebuild it, switch to a more accurate one, or stop.
class NewtonMinimizer : Minimizer {
 public:
  NewtonMinimizer(Objective& objective, const MinimizerSettings& settings)
      : Minimizer(objective, settings),
        strategy_(objective,
                  settings.returns_hessian || (settings.known_hessian != nullptr &&
                                               !settings.known_hessian->point.grouped_hessian)) {}

  MinimizerResult run(const StartPoint& start) && {
    if (!try_known_hessian()) rebuild_hessian_at(start.theta, start.curvatures);
    record_start();
    Vector last_step = run_iterations();
    while (settings_.get_next_penalty) {
      // `last_step` is too small to verify, but distinguishes the optima of very small penalties.
      const std::optional<Penalty> next_penalty =
          settings_.get_next_penalty(current_.theta + last_step, report_);
      if (!next_penalty) break;
      change_penalty(*next_penalty);
      last_step = run_iterations();
    }
    return {std::move(current_), std::move(report_), std::move(hessian_),
            std::move(recession_direction_), separated_row_count_};
  }

 private:
  /// Starts from `MinimizerSettings::known_hessian`, if it has the form that `strategy_` uses.
  bool try_known_hessian() {
    KnownHessian* known = settings_.known_hessian;
    if (known == nullptr || strategy_.is_grouped() != (known->point.grouped_hessian != nullptr))
      return false;
    current_ = std::move(known->point);
    current_.value += objective_.compute_penalty(current_.theta);
    current_.gradient += objective_.get_l2_weights().cwiseProduct(current_.theta);
    update_inverse_hessian();
    hessian_point_ = std::move(known->hessian_point);
    return true;
  }

  /// Iterates until there is a final status. Returns the last step, which was too small to take, or
  /// zeros if the fit did not converge.
  Vector run_iterations() {
    std::optional<Status> status;
    NewtonStep step;
    // Far more than the number of consecutive Hessian changes that can occur without a step.
    constexpr int max_retry_count = 100;
    for (int retry_count = 0; !status;) {
      if (strategy_.has_exceeded_factorization_cost() && strategy_.escalate_one_level())
        rebuild_hessian();
      if (has_overflowed_) {
        report_.gap.reset();
        step.direction = Vector::Zero(objective_.size());
        status = report_overflow();
        break;
      }
      const std::int64_t iterations = report_.iterations;
      step = get_inverse().compute_step(current_, get_gap_tolerance());
      if (is_slowed_by_distortion(step) && strategy_.stop_grouping()) {
        rebuild_hessian();
        continue;
      }
      report_.gap = step.gap / get_gap_scale();
      status = step.gap <= get_gap_tolerance() ? verify_convergence(step) : take_step(step);
      retry_count = report_.iterations > iterations ? 0 : retry_count + 1;
      if (!status && retry_count > max_retry_count) status = report_failed_steps();
    }
    if (current_.allows_single_precision) current_ = evaluate(current_.theta);
    report_.status = *status;
    report_.objective = current_.value;
    if (*status == Status::separable) report_.gap.reset();
    if (!(report_.gap.value_or(0) <= 1)) report_.gap = 1;  // The loss is ≥ 0.
    if (*status != Status::converged) step.direction.setZero();
    return std::move(step.direction);
  }

  /// Whether several consecutive steps were distorted, and did not halve the gap.
  bool is_slowed_by_distortion(const NewtonStep& step) {
    constexpr int max_slow_step_count = 3;  // Fewer also occur far from the optimum.
    const bool is_slow = step.is_distorted && step.gap > get_gap_tolerance() &&
                         2 * step.gap > report_.gap.value_or(infinity) * get_gap_scale();
    distorted_step_count_ = is_slow ? distorted_step_count_ + 1 : 0;
    return distorted_step_count_ > max_slow_step_count;
  }

  /// Switches to `penalty`. The loss's gradient and Hessian remain valid, so the first step needs
  /// no pass.
  void change_penalty(Penalty penalty) {
    objective_.change_penalty(penalty, current_);
    report_ = {};
    stagnation_detector_ = {};
    last_gap_ = last_long_step_gap_ = last_refinement_length_ = vanished_curvature_value_ =
        infinity;
    rounding_gap_tolerance_ = 0;
    gap_increase_count_ = 0;
    std::swap(current_.sums.hessian, hessian_);
    const bool is_updated = get_inverse().update_penalty(current_);
    std::swap(current_.sums.hessian, hessian_);
    if (!is_updated) rebuild_hessian();
  }

  InverseHessian& get_inverse() { return strategy_.get_inverse(); }

  /// The absolute gap at which to test for convergence.
  [[nodiscard]] double get_gap_tolerance() const {
    return std::max(settings_.tolerance * get_gap_scale(), rounding_gap_tolerance_);
  }

  /// Verifies a `step.gap` that is below the tolerance. Returns the final status, or `std::nullopt`
  /// to continue iterating.
  std::optional<Status> verify_convergence(const NewtonStep& step) {
    if (settings_.skips_verification || step.is_certified) return Status::converged;
    if (get_inverse().reset_damping() ||
        (!is_hessian_current() && compute_max_margin_change() > get_margin_change_limit())) {
      rebuild_hessian();
      return {};
    }
    // Once the gaps of long steps have risen this often, the steps are noise. One of them may then
    // be short by chance, which does not prove that an optimum exists.
    constexpr int max_gap_increase_count = 3;
    const bool are_steps_noise =
        objective_.can_separate() && gap_increase_count_ > max_gap_increase_count;
    if (are_steps_noise || get_inverse().has_vanished_curvature() ||
        !is_short_step(step.direction)) {
      rebuilds_every_step_ = true;
      const bool may_be_sampled = !strategy_.is_iterative() && !strategy_.is_grouped();
      if ((may_be_sampled && strategy_.escalate_to_exact()) || !is_hessian_current()) {
        rebuild_hessian();
        return {};
      }
      if (objective_.can_separate() &&
          record_separation(find_separation(objective_, step.direction)))
        return Status::separable;
      if (separation_candidate_.size() == 0) separation_candidate_ = step.direction;
      const bool has_gap_increased = step.gap > std::exchange(last_long_step_gap_, step.gap);
      gap_increase_count_ += has_gap_increased ? 1 : 0;
      // Once long steps are rounding error, further steps cannot improve the solution.
      const bool is_rounding_error =
          has_gap_increased && step.gap < machine_epsilon * current_.value;
      if (is_rounding_error && certify_gap_by_penalty()) return finish_converged();
      return take_step(step);
    }
    if (detect_separation_between_levels(step)) return Status::separable;
    // This step squares the error of an iterative solve. It has rounding error along redundant
    // levels, so it must precede the move to the least norm. It leaves the gradient stale, which
    // would stall a path whose last penalties all have the same optimum.
    if (strategy_.is_grouped() && objective_.is_quadratic() && report_.collinear_features.empty() &&
        !settings_.get_next_penalty)
      current_.theta += step.direction;
    if (!finish_converged() || refine_solution(step)) return {};
    return Status::converged;
  }

  /// Takes one line-search step. Returns the final status, or `std::nullopt` to continue iterating.
  std::optional<Status> take_step(const NewtonStep& step) {
    if (is_at_iteration_limit()) return report_iteration_limit();
    if (!stagnation_detector_.check_progress(current_.value, step.gap))
      return recover_from_stall(step);

    const bool should_rebuild = plan_rebuild(step);
    const Vector theta_change =
        should_rebuild ? Vector() : current_.theta + step.direction - hessian_point_;
    LossEvaluation extra_sums = should_rebuild
                                    ? get_inverse().make_evaluation_spec(current_.sums.curvatures)
                                    : LossEvaluation{};
    // No step reduces the gap by more than this factor, so the next point can be final only if the
    // gap is within that factor of the tolerance.
    constexpr double max_gap_reduction = 1e5;
    if (!should_rebuild && !objective_.is_quadratic() &&
        step.gap < max_gap_reduction * get_gap_tolerance() &&
        objective_.compute_margin_change_bound(theta_change) > get_margin_change_limit()) {
      extra_sums.step = as_span(theta_change);
    }
    // The next point has its own cache, which can be as large as the rows.
    if (should_rebuild && current_.sums.curvature_cache) current_.sums.curvature_cache->values = {};
    extra_sums.gradient = gradient_kind_;
    std::optional<LineSearchResult> next =
        run_line_search(objective_, current_, step.direction, extra_sums);
    if (!next && should_rebuild) rebuild_hessian();
    if (!next) return recover_from_stall(step);

    get_inverse().record_step_length(next->length);
    if (!should_rebuild) get_inverse().add_secant_pair(current_, next->point);
    const double last_value = current_.value;
    accept_point(std::move(next->point));
    if (should_rebuild) next->is_full_step() ? update_inverse_hessian() : rebuild_hessian();
    if (!has_overflowed_ && detect_complete_separation(step, last_value)) return Status::separable;
    return {};
  }

  /// Handles a failed line search or stagnation: tries a more accurate Hessian, then relaxes the
  /// tolerance to the rounding error, then tests for separation. Returns the final status, or
  /// `std::nullopt` to continue iterating.
  std::optional<Status> recover_from_stall(const NewtonStep& step) {
    stagnation_detector_.reset_step_count();
    if (get_inverse().increase_precision() || (step.is_distorted && strategy_.stop_grouping())) {
      rebuild_hessian();
      return {};
    }
    if (strategy_.escalate_to_exact() || (!rebuilds_every_step_ && !is_hessian_current())) {
      rebuilds_every_step_ = true;
      rebuild_hessian();
      return {};
    }
    constexpr double max_relaxed_tolerance = 1e-6;  // A larger gap visibly changes the model.
    const double gap_scale = get_gap_scale();
    const double theta_rounding_error = 2 * machine_epsilon * current_.theta.lpNorm<1>();
    const double limit =
        std::clamp(current_.sums.sum_curvatures() * theta_rounding_error * theta_rounding_error,
                   default_tolerance * gap_scale, max_relaxed_tolerance * gap_scale);
    if (rounding_gap_tolerance_ == 0 && step.gap > get_gap_tolerance() && step.gap <= limit) {
      rounding_gap_tolerance_ = limit;
      return {};
    }
    if (strategy_.is_exact() && detect_saturated_separation(current_.theta))
      return Status::separable;
    if (certify_gap_by_penalty()) return finish_converged();
    // A row with a large residual can have zero curvature but a nonzero gradient, so add damping.
    if (!objective_.get_loss_traits().is_classification && get_inverse().has_vanished_curvature() &&
        current_.value < std::exchange(vanished_curvature_value_, current_.value) / 2) {
      get_inverse().record_step_length(0);
      rebuild_hessian();
      return {};
    }
    return report_failed_steps();
  }

  Status report_failed_steps() {
    if (!objective_.can_separate() || !objective_.get_loss_traits().is_classification)
      return report_no_progress(make_diagnostic("@l2"));
    return report_stall(
        make_diagnostic("no step improves the fit; the classes may be nearly separable, or "
                        "the columns nearly collinear; add a penalty with @l2"));
  }

  /// Bounds the gap from the gradient and the L2 penalty (strong convexity), independently of the
  /// row curvatures. If the bound meets the tolerance, reports it and returns true. With a small
  /// penalty, rounding error can keep the steps long even at the optimum.
  bool certify_gap_by_penalty() {
    if (!objective_.has_full_l2()) return false;
    const Evaluation point = evaluate(current_.theta, {.computes_diagonal = true});
    Vector min_curvature = objective_.get_l2_weights();
    min_curvature.tail(objective_.get_output_count()) = as_vector(point.sums.curvatures);
    const Vector inverse = min_curvature.cwiseMax(min_normal).cwiseInverse();
    const double bound = JacobiPreconditioner::from_evaluation(objective_, point)
                             .compute_centered_squared_norm(point.gradient, inverse) /
                         2;
    if (bound <= get_gap_tolerance()) report_.gap = bound / get_gap_scale();
    return bound <= get_gap_tolerance();
  }

  /// Returns `Status::converged`, or `std::nullopt` if it first moved to the minimum-norm optimum.
  std::optional<Status> finish_converged() {
    if (!std::exchange(has_checked_collinearity_, true) && move_to_least_norm()) return {};
    return Status::converged;
  }

  /// Returns whether the next pass should also compute a new Hessian. Escalates `strategy_` if
  /// convergence is slow.
  bool plan_rebuild(const NewtonStep& step) {
    constexpr double slow_gap_ratio = 0.1;  // A good preconditioner gives a far lower ratio.
    // A typical margin change of this many curvature length scales makes the Hessian stale.
    constexpr double rebuild_margin_change = 0.1;
    const bool is_quadratic = objective_.is_quadratic();
    const bool is_slow = step.gap > slow_gap_ratio * std::exchange(last_gap_, step.gap);
    if (is_quadratic && (strategy_.is_exact() || strategy_.is_iterative()))
      return get_inverse().can_improve();
    if (rebuilds_every_step_ || strategy_.is_exact_hessian_cheap() || strategy_.is_iterative() ||
        get_inverse().can_improve())
      return true;

    if (!is_quadratic)
      accumulated_margin_change_ += std::sqrt(2 * step.gap / current_.sums.sum_curvatures());
    // Rebuilding only after passes of similar cost bounds the wasted work whether or not it helps.
    const double spent_cycles =
        (objective_.get_pass_count() - hessian_pass_ + 1) * objective_.estimate_pass();
    if (2 * spent_cycles < get_inverse().estimate_rebuild_cost()) return false;
    if (accumulated_margin_change_ >
        rebuild_margin_change * objective_.get_curvature_length_scale())
      return true;
    if (is_slow) strategy_.escalate_one_level();
    return is_slow;
  }

  Evaluation evaluate(Vector theta, LossEvaluation extra_sums = {}) {
    extra_sums.gradient = gradient_kind_;
    return objective_.evaluate(std::move(theta), std::move(extra_sums));
  }

  void rebuild_hessian() { rebuild_hessian_at(current_.theta, current_.sums.curvatures); }

  void rebuild_hessian_at(const Vector& theta, std::span<const double> curvatures) {
    current_ = evaluate(theta, get_inverse().make_evaluation_spec(curvatures));
    update_inverse_hessian();
  }

  /// Rebuilds the inverse from the sums in `current_`, increasing the accuracy if that fails.
  void update_inverse_hessian() {
    has_overflowed_ = !std::isfinite(current_.value);
    if (has_overflowed_) return;
    if (!get_inverse().rebuild(current_)) {
      // The exact Hessian fails only if it is not finite.
      has_overflowed_ = !strategy_.increase_accuracy();
      if (!has_overflowed_) rebuild_hessian();
      return;
    }
    if (settings_.returns_hessian || settings_.get_next_penalty)
      hessian_ = std::move(current_.sums.hessian);
    current_.sums.hessian = AlignedVector<double>();
    hessian_point_ = current_.theta;
    hessian_pass_ = objective_.get_pass_count();
    accumulated_margin_change_ = 0;
    if (needs_compensation()) gradient_kind_ = GradientKind::compensated;
  }

  /// Whether to use compensated summation. Rounding error in the residuals costs one digit of the
  /// coefficients per digit of the condition number.
  bool needs_compensation() {
    // Redundant levels are ill-conditioned at a path's small penalties, but change no prediction.
    if (strategy_.is_grouped() && settings_.get_next_penalty) return false;
    constexpr double cycles_per_entry = 40;        // About three compensated passes.
    constexpr double eigenvalue_threshold = 1e-5;  // Leaves 11 correct digits.
    const Shape& shape = objective_.get_shape();
    const double cycles =
        cycles_per_entry * (shape.entries_per_row + 1) * static_cast<double>(shape.row_count);
    const double min_eigenvalue = get_inverse().get_min_eigenvalue();
    return objective_.is_quadratic() && strategy_.is_exact() &&
           (min_eigenvalue == 0 || cycles < negligible_cycles / 30 ||
            (min_eigenvalue < eigenvalue_threshold && strategy_.is_exact_hessian_cheap()));
  }

  [[nodiscard]] bool is_hessian_current() const {
    return objective_.is_quadratic() || current_.theta == hessian_point_;
  }

  [[nodiscard]] double get_margin_change_limit() const {
    return max_relative_margin_change * objective_.get_curvature_length_scale();
  }

  /// The largest margin change since the Hessian was computed, or an upper bound on it that is
  /// within `get_margin_change_limit`.
  double compute_max_margin_change() {
    if (current_.sums.max_margin_change.of_weighted_rows > 0)
      return current_.sums.max_margin_change.of_weighted_rows;
    const Vector change = current_.theta - hessian_point_;
    const double bound = objective_.compute_margin_change_bound(change);
    if (bound <= get_margin_change_limit()) return bound;
    return objective_.compute_sums(current_.theta, {.step = as_span(change)})
        .max_margin_change.of_weighted_rows;
  }

  /// The largest change by `step` of a margin with nonzero curvature, or an upper bound on it that
  /// is within `limit`.
  double bound_curved_margin_change(const Vector& step, double limit) {
    if (const double bound = objective_.compute_margin_change_bound(step); bound <= limit)
      return bound;
    return objective_.compute_sums(current_.theta, {.step = as_span(step)})
        .max_margin_change.of_curved_rows;
  }

  /// Whether `step` changes no margin with nonzero curvature by more than
  /// `max_final_margin_change`. Always true for a loss that depends only on the residual.
  bool is_short_step(const Vector& step) {
    return objective_.get_loss_traits().is_residual_based ||
           bound_curved_margin_change(step, max_final_margin_change) <= max_final_margin_change;
  }

  /// Stores `separation` in the result. Returns false if it is empty.
  bool record_separation(const std::optional<Separation>& separation) {
    if (!separation) return false;
    const std::size_t row_count = objective_.get_shape().row_count;
    report_.separating_features = separation->feature_indices;
    recession_direction_ = separation->direction;
    separated_row_count_ = separation->row_count;
    report_.message = separation->row_count == row_count
                          ? "every row"
                          : fmt::format("{} of the {} rows", separation->row_count, row_count);
    return true;
  }

  /// Tests for separation near `separation_candidate_`, if there is one, by the rows that have no
  /// curvature at `theta`.
  bool detect_saturated_separation(const Vector& theta) {
    return separation_candidate_.size() > 0 && objective_.can_separate() &&
           record_separation(find_saturated_separation(
               objective_, theta, separation_candidate_,
               {.grouping = strategy_.is_grouped() ? Grouping::exact : Grouping::none}));
  }

  /// Tests for separated rows that alone connect two groups of levels. The ridge of a `LevelSystem`
  /// shortens the last `step` along them, but it still moves them far more than the other rows.
  bool detect_separation_between_levels(const NewtonStep& step) {
    if (!strategy_.is_grouped() || !objective_.can_separate() ||
        objective_.get_parameterization().categories.size() == 1)
      return false;
    // A row that moves this many times as far as the average has under 1e-8 of the curvature, which
    // is 1,000 times the ridge.
    constexpr double min_change_ratio = 1e4;
    const double min_change =
        min_change_ratio * std::sqrt(2 * step.gap / current_.sums.sum_curvatures());
    const double max_change = bound_curved_margin_change(step.direction, min_change);
    if (max_change <= min_change) return detect_saturated_separation(current_.theta);
    // This reduces that row's curvature to rounding error, and barely changes the others'.
    constexpr double saturating_change = 20;
    separation_candidate_ = step.direction / max_change;
    return detect_saturated_separation(current_.theta + saturating_change * separation_candidate_);
  }

  /// Tests for separation while the loss approaches 0. For classification, the candidate direction
  /// is θ itself. Under a log link it is the step, which must be tested before the gap is small and
  /// the step is only rounding error.
  bool detect_complete_separation(const NewtonStep& step, double last_value) {
    const bool is_classification = objective_.get_loss_traits().is_classification;
    // Under a log link, the step at this fraction changes the other rows' margins by no more than
    // the tie tolerance.
    const double first_check_fraction = is_classification ? 0.1 : 1e-9;
    constexpr double next_check_ratio = 0.25;
    // Separation multiplies the loss by 1/e per step; an exact fit decreases it far faster.
    constexpr double min_value_ratio = 0.1;
    if (!objective_.can_separate() ||
        (!is_classification && current_.value < min_value_ratio * last_value) ||
        current_.value > std::min(first_check_fraction * objective_.get_null_loss_scale(),
                                  separation_check_value_)) {
      return false;
    }
    separation_check_value_ = next_check_ratio * current_.value;
    if (!is_classification && separation_candidate_.size() == 0)
      separation_candidate_ = step.direction;
    return record_separation(
        find_separation(objective_, is_classification ? current_.theta : step.direction));
  }

  /// Reports the rank and the collinear columns, and moves to the minimum-norm optimum. Returns
  /// whether it moved.
  bool move_to_least_norm() {
    Collinearity collinearity = get_inverse().find_collinearity(current_);
    if (collinearity.redundant_count && !objective_.has_l2()) {
      const auto& scale = objective_.get_scaling().scale;
      report_.rank = std::count_if(scale.begin(), scale.end() - 1,
                                   [](double column_scale) { return column_scale != 0; }) -
                     *collinearity.redundant_count;
    }
    report_.collinear_features = std::move(collinearity.feature_indices);
    if (!collinearity.least_norm_theta) {
      if (!report_.collinear_features.empty()) {
        report_.message = "this is an optimum, but perhaps not the one of least norm";
      }
      return false;
    }
    stagnation_detector_.reset_min_gap();
    if (strategy_.is_iterative()) {
      rebuild_hessian_at(*collinearity.least_norm_theta, current_.sums.curvatures);
    } else {
      // The margins, and so the Hessian, are unchanged.
      hessian_point_ += *collinearity.least_norm_theta - current_.theta;
      current_ = evaluate(*collinearity.least_norm_theta);
    }
    return true;
  }

  /// Iterative refinement: if it is cheap, takes a full step while each is under half of the
  /// previous one. Returns whether it accepted a new point.
  bool refine_solution(const NewtonStep& step) {
    const bool should_refine =
        gradient_kind_ == GradientKind::compensated ||
        (strategy_.is_exact_hessian_cheap() && settings_.tolerance <= default_tolerance);
    const double length = step.direction.lpNorm<Eigen::Infinity>();
    // This step squares the relative error left by a single-precision Hessian. It is too small to
    // verify.
    if (objective_.is_quadratic() && strategy_.has_all_rows() && !strategy_.is_exact() &&
        !strategy_.is_grouped())
      current_.theta += step.direction;
    if (!should_refine || is_at_iteration_limit() ||
        !(length < std::exchange(last_refinement_length_, length) / 2)) {
      return false;
    }
    constexpr double negligible_relative_step = 1e-13;  // Such a step needs no evaluation.
    if (length <= negligible_relative_step * current_.theta.lpNorm<Eigen::Infinity>()) {
      current_.theta += step.direction;
      return false;
    }
    Evaluation next = evaluate(current_.theta + step.direction);
    // The step ignores saturated rows, and may move one back across the decision boundary.
    constexpr double max_relative_increase = 1e-6;  // Far above the value's rounding error.
    if (!objective_.is_quadratic() &&
        !(next.value - current_.value <= max_relative_increase * get_gap_scale()))
      return false;
    accept_point(std::move(next));
    return true;
  }

  HessianStrategy strategy_;
  GradientKind gradient_kind_ = GradientKind::plain;
  AlignedVector<double> hessian_;  ///< The loss's Hessian at `hessian_point_`, if needed later.
  Vector recession_direction_;
  std::size_t separated_row_count_ = 0;
  bool has_overflowed_ = false;  ///< Whether the value or Hessian at `current_` is not finite.

  Vector hessian_point_;  ///< The θ at which the Hessian was computed.
  double hessian_pass_ = 0;
  double accumulated_margin_change_ = 0;  ///< The typical margin change since then.
  bool rebuilds_every_step_ = false;

  double last_gap_ = infinity;
  double last_long_step_gap_ = infinity;        ///< The gap of the last step that was not short.
  double rounding_gap_tolerance_ = 0;           ///< The relaxed absolute tolerance, or 0.
  double separation_check_value_ = infinity;    ///< Test for separation below this value.
  Vector separation_candidate_;                 ///< The first step that suggested separation.
  double vanished_curvature_value_ = infinity;  ///< The value at the last recovery by damping.
  bool has_checked_collinearity_ = false;
  int distorted_step_count_ = 0;
  int gap_increase_count_ = 0;  ///< How many long steps had a larger gap than the previous one.
  double last_refinement_length_ = infinity;
};

}  // namespace

void Minimizer::record_start() const {
  if (settings_.path_recorder != nullptr)
    settings_.path_recorder->record(0, as_span(current_.theta), current_.value);
}

void Minimizer::accept_point(Evaluation point, double excess_penalty) {
  current_ = std::move(point);
  const double value = report_.loss_history.emplace_back(current_.value - excess_penalty);
  ++report_.iterations;
  if (settings_.path_recorder != nullptr)
    settings_.path_recorder->record_if_due(report_.iterations, as_span(current_.theta), value);
  if (settings_.monitor.progress)
    settings_.monitor.progress({Progress::Stage::fitting, report_.iterations, value, report_.gap});
}

Status Minimizer::report_stall(const Diagnostic& message) {
  set_message(report_, message);
  return Status::stalled;
}

Status Minimizer::report_iteration_limit() {
  return report_stall(make_diagnostic(
      "the optimum was not reached in {} iterations; raise @max_iter", settings_.max_iterations));
}

Status Minimizer::report_no_progress(const Diagnostic& penalty_option) {
  return report_stall(
      make_diagnostic("no step improves the fit; the columns may be nearly collinear or hold "
                      "extreme values; drop one, or add a stronger penalty with {}",
                      penalty_option));
}

Status Minimizer::report_overflow() {
  return report_stall(
      objective_.get_dataset().get_offset_summary().max_abs_deviation > 0 &&
              objective_.get_loss_traits().has_log_link
          ? make_diagnostic("the loss overflows, because the offsets are added to the logarithm of "
                            "the mean and differ by hundreds; if they are durations or sizes, use "
                            "@exposure instead of @offset")
          : "the loss or its derivatives overflow; rescale the target, or remove rows with extreme "
            "values");
}

MinimizerResult minimize_smooth(Objective& objective, const StartPoint& start,
                                const MinimizerSettings& settings) {
  return NewtonMinimizer(objective, settings).run(start);
}

}  // namespace gradfit::solver
