#include "solver/shrinkage/reml.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <ranges>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/parameter_layout.hpp"
#include "solver/shrinkage/reml_groups.hpp"
#include "solver/shrinkage/ridge_system.hpp"

namespace gradfit::solver {
namespace {

/// The iteration may stop this far above `min_penalty`, because the likelihood is then noise.
constexpr double exact_fit_penalty = 10 * min_penalty;

/// Alternates ridge solves with fixed-point updates of each group's penalty.
class RemlEstimator {
 public:
  RemlEstimator(const Problem& problem, const PenaltyGroups& groups, const GroupScales& scales)
      : objective_(make_unbounded_objective(problem)),
        group_indices_(groups.group_indices),
        smooth_(groups.smooth ? &*groups.smooth : nullptr),
        groups_(make_groups(groups, scales, objective_)),
        row_count_(static_cast<double>(problem.train.get_shape().row_count)),
        system_(RidgeSystem::make(objective_, scales.numeric_block, smooth_ != nullptr)),
        base_penalty_(Vector::Zero(objective_.size())) {
    if (smooth_ == nullptr) return;
    for (Index i = 0; i < count_coefficients(); ++i) {
      const Index j = i / objective_.get_output_count();
      if (!smooth_->is_nonlinear[j]) continue;
      base_penalty_[i] =
          groups_[smooth_->base_group].fixed_l2 *
          std::pow(problem.columns[j].standard_deviation * objective_.get_scaling().scale[j], 2);
    }
  }

  RemlEstimate run(RemlEstimate start) && {
    // Five to twenty are usual, and three times as many with smooth terms.
    const int max_iteration_count = smooth_ != nullptr ? 300 : 100;
    for (std::size_t k = 0; k < groups_.size(); ++k) groups_[k].l2 = start.groups[k].l2;

    set_point(evaluate(start.equations.empty()
                           ? objective_.compute_null_model()
                           : objective_.get_parameterization().to_scaled_units(start.equations)));
    if (!std::isfinite(point_.value + residual_sum_)) return {std::move(start.groups), {}};
    initial_residual_sum_ = penalized_sum_ = residual_sum_;
    hessian_point_ = point_.theta;

    Vector theta = point_.theta;
    for (int iteration = 0; iteration < max_iteration_count && penalized_sum_ > 0; ++iteration) {
      const Vector penalty = compute_penalty();
      const Vector gradient = point_.gradient + penalty.cwiseProduct(point_.theta);
      // Relative to the residual sum. Below the sampling error of a variance from a million rows.
      constexpr double solve_tolerance = 1e-4;
      RidgeSolution solution =
          system_->solve(penalty / curvature_factor_, gradient / curvature_factor_,
                         solve_tolerance * penalized_sum_ / curvature_factor_);
      if (!solution.step.allFinite()) break;
      center_classes(solution.step, objective_.get_output_count());
      theta = point_.theta + solution.step;
      const bool is_converged = update_penalties(solution, theta, penalty);
      effective_parameters_ = solution.effective_parameters;
      ++solve_count_;
      if (objective_.is_quadratic()) {
        if (is_converged) break;
        continue;
      }
      if (!is_converged && is_solve_cheaper_than_step()) continue;
      // A further step would then change the residual variance by less than this fraction.
      constexpr double step_tolerance = 1e-3;
      // An old Hessian leaves an error of first order in the step.
      constexpr double old_hessian_tolerance = 1e-4;
      const double decrease = -gradient.dot(solution.step);
      if (is_converged &&
          decrease <= (hessian_point_ == point_.theta ? step_tolerance : old_hessian_tolerance) *
                          penalized_sum_)
        break;
      if (!take_step(solution.step, penalty, can_keep_hessian(solution, decrease))) break;
    }
    RemlEstimate estimate{{}, objective_.get_parameterization().to_original_units(theta)};
    for (const Group& group : groups_)
      estimate.groups.push_back({group.l2, group.effective_parameters});
    if (smooth_ != nullptr) {
      report_effective_parameters(estimate.groups);
      if (is_hessian_reusable())
        estimate.hessian = {objective_.get_scaling(), std::move(point_), std::move(hessian_point_)};
      return estimate;
    }
    estimate.is_exact_fit = std::ranges::all_of(
        groups_, [](const Group& group) { return group.l2 <= exact_fit_penalty * group.weak_l2; });
    return estimate;
  }

 private:
  /// Returns the number of parameters before the intercepts.
  [[nodiscard]] Index count_coefficients() const {
    return objective_.size() - objective_.get_output_count();
  }
  [[nodiscard]] std::size_t get_group_index(Index parameter) const {
    return group_indices_[parameter / objective_.get_output_count()];
  }
  [[nodiscard]] bool has_known_dispersion() const {
    return objective_.get_loss_traits().is_classification;
  }

  /// Whether the penalties should converge further before the working model changes. Smooth terms
  /// need many solves, so theirs stop once they have cost as much as a Hessian.
  [[nodiscard]] bool is_solve_cheaper_than_step() const {
    if (system_->needs_passes()) return false;
    if (smooth_ == nullptr) return true;
    constexpr int max_grouped_solve_count = 4;  // See `RidgeSystem::make`.
    return system_->is_direct()
               ? solve_count_ * RidgeSystem::estimate_direct_solve(objective_.size()) <
                     objective_.get_dataset().estimate_hessian()
               : solve_count_ < max_grouped_solve_count;
  }

  /// Whether the Hessian of `point_` is expensive, and near that of the loss at nearby points.
  [[nodiscard]] bool is_hessian_reusable() const {
    return smooth_ != nullptr && !system_->needs_passes() &&
           !objective_.get_loss_traits().has_epsilon &&
           objective_.get_dataset().estimate_hessian() > negligible_cycles;
  }

  /// Whether the current Hessian can also serve after `solution.step`, which decreases twice the
  /// objective by about `decrease`.
  bool can_keep_hessian(const RidgeSolution& solution, double decrease) {
    // The curvature then changes by about 20%, and the effective parameters by a quarter of that.
    constexpr double max_margin_change = 0.2;
    constexpr double min_decrease_ratio = 4;  // Slower steps cost more than a Hessian.
    const bool is_slow = min_decrease_ratio * decrease > std::exchange(last_decrease_, decrease);
    margin_change_ += std::sqrt(solution.step_curvature / point_.sums.sum_curvatures());
    return is_hessian_reusable() && margin_change_ <= max_margin_change &&
           (!is_slow || hessian_point_ == point_.theta);
  }

  /// Sums the effective parameters by `SmoothPenalties::reported_indices`.
  void report_effective_parameters(std::span<GroupEstimate> estimates) const {
    for (GroupEstimate& estimate : estimates) estimate.effective_parameters = 0;
    for (Index i = 0; i < std::min(count_coefficients(), effective_parameters_.size()); ++i) {
      const Index j = i / objective_.get_output_count();
      if (objective_.get_scaling().scale[j] != 0)
        estimates[smooth_->reported_indices[j]].effective_parameters += effective_parameters_[i];
    }
    for (GroupEstimate& estimate : estimates)
      estimate.effective_parameters = std::max(0.0, estimate.effective_parameters);
  }

  Evaluation evaluate(Vector theta, bool needs_hessian = true) {
    LossEvaluation spec = system_->get_evaluation_spec();
    if (!needs_hessian) spec.hessian.reset();
    spec.point.curvature = CurvatureKind::expected;
    spec.computes_pearson = !objective_.is_quadratic() && !has_known_dispersion();
    return objective_.evaluate(std::move(theta), std::move(spec));
  }

  /// Forms the working linear model at `point`.
  void set_point(Evaluation point) {
    point_ = std::move(point);
    if (objective_.get_loss_traits().has_epsilon) {
      // Huber's expected curvature is the fraction of the rows within epsilon. If epsilon is small,
      // there may be none, but the mean loss is then epsilon times the mean magnitude.
      const double epsilon = objective_.get_loss().parameter;

      curvature_factor_ =
          std::max(estimate_inside_fraction(epsilon, point_.sums.loss / epsilon + epsilon / 2),
                   objective_.compute_sums(point_.theta, {}).sum_curvatures());
    }
    residual_sum_ = objective_.is_quadratic() || has_known_dispersion()
                        ? 2 * point_.sums.loss
                        : point_.sums.pearson / curvature_factor_;
    system_->set_point(point_);
  }

  /// Halves `step` until it decreases the penalised loss. Returns whether it moved.
  bool take_step(Vector step, const Vector& penalty, bool keeps_hessian) {
    constexpr int max_halving_count = 30;  // Enough for a step of 1e9 in a logarithm.
    const auto compute_value = [&](const Evaluation& point) {
      return point.value + penalty.dot(point.theta.cwiseAbs2()) / 2;
    };
    for (int count = 0; count < max_halving_count; ++count, step /= 2) {
      keeps_hessian &= count == 0;
      Evaluation next = evaluate(point_.theta + step, !keeps_hessian);
      if (!(compute_value(next) <= compute_value(point_)) || !std::isfinite(next.sums.pearson))
        continue;
      has_moved_ = true;
      solve_count_ = 0;
      if (keeps_hessian) {
        next.sums.hessian = std::move(point_.sums.hessian);
        next.grouped_hessian = std::move(point_.grouped_hessian);
      } else {
        hessian_point_ = next.theta;
        margin_change_ = 0;
      }
      set_point(std::move(next));
      return true;
    }
    return false;
  }

  /// Returns the diagonal of Λ.
  [[nodiscard]] Vector compute_penalty() const {
    Vector penalty = repeat_per_output(objective_.get_parameterization().penalty_scale.cwiseAbs2(),
                                       objective_.get_output_count());
    for (Index j = 0; j < count_coefficients(); ++j) penalty[j] *= groups_[get_group_index(j)].l2;
    return penalty + base_penalty_;
  }

  /// Sets each group's effective parameters, and returns its part of θᵀΛθ. Both exclude the part
  /// that is due to `base_penalty_`, as the derivative of the likelihood does.
  std::vector<double> sum_by_group(const RidgeSolution& solution, const Vector& theta,
                                   const Vector& penalty) {
    std::vector<double> penalties(groups_.size());
    std::vector<double> upper_bounds(groups_.size());
    const Vector curvatures =
        curvature_factor_ * JacobiPreconditioner::from_evaluation(objective_, point_).diagonal;
    for (Group& group : groups_) group.effective_parameters = 0;
    for (Index j = 0; j < count_coefficients(); ++j) {
      if (penalty[j] == 0) continue;
      const std::size_t k = get_group_index(j);
      const double fraction = 1 - base_penalty_[j] / penalty[j];
      penalties[k] += fraction * penalty[j] * theta[j] * theta[j];
      groups_[k].effective_parameters += fraction * solution.effective_parameters[j];
      upper_bounds[k] += fraction * curvatures[j] / (curvatures[j] + penalty[j]);
    }
    for (std::size_t k = 0; k < groups_.size(); ++k) {
      // The estimate for a small group can be off by its own size. The bound is exact for
      // uncorrelated features.
      constexpr double min_estimate = 0.1;
      double& count = groups_[k].effective_parameters;
      count =
          system_->is_direct() || (groups_[k].is_smooth && !system_->needs_passes())
              ? std::max(0.0, count)
              : std::clamp(count, min_estimate * std::min(1.0, upper_bounds[k]), upper_bounds[k]);
    }
    return penalties;
  }

  /// Under a log link, a large target raises its own fitted variance, so Pearson's estimate is too
  /// small by more than the degrees of freedom explain. Uncorrected, a target that is mostly 0 ends
  /// with no shrinkage. The bias is of the order of the variance power times the posterior variance
  /// of a margin.
  double correct_dispersion(double dispersion, double effective_parameters) {
    const double power = loss::get_variance_power(objective_.get_loss());
    if (power > 0 && has_moved_)
      dispersion *=
          1 + power * effective_parameters * last_dispersion_ / point_.sums.sum_curvatures();
    return last_dispersion_ = dispersion;
  }

  /// Returns the dispersion in the units of the objective: Pearson's after `solution.step`, unless
  /// it is known.
  double estimate_dispersion(const RidgeSolution& solution, double penalty_sum) {
    if (has_known_dispersion()) {
      penalized_sum_ = residual_sum_ + penalty_sum;
      return compute_known_dispersion(objective_.get_shape());
    }
    constexpr double relative_error = 1e-14;  // Of `residual_sum_`; the next sum cancels.
    const double residual_sum = std::max(relative_error * residual_sum_,
                                         residual_sum_ + 2 * point_.gradient.dot(solution.step) +
                                             curvature_factor_ * solution.step_curvature);
    penalized_sum_ = residual_sum + penalty_sum;
    unexplained_fraction_ = std::min(1.0, residual_sum / initial_residual_sum_);
    const double random_count = count_effective_parameters(groups_, true);
    const double fixed_count =
        count_effective_parameters(groups_, false) + (objective_.has_intercept() ? 1 : 0);
    // Both forms agree at the fixed point. The first converges faster, but divides by a difference.
    constexpr double min_residual_fraction = 0.1;
    const double residual_count = row_count_ - fixed_count - random_count;
    return correct_dispersion(residual_count > min_residual_fraction * row_count_
                                  ? residual_sum / residual_count
                                  : penalized_sum_ / std::max(1.0, row_count_ - fixed_count),
                              random_count);
  }

  /// One fixed-point update of each penalty. Returns whether they have converged.
  bool update_penalties(const RidgeSolution& solution, const Vector& theta, const Vector& penalty) {
    const std::vector<double> penalties = sum_by_group(solution, theta, penalty);
    const double dispersion = estimate_dispersion(solution, penalty.dot(theta.cwiseAbs2()));
    const double random_count = count_effective_parameters(groups_, true);
    const double likelihood_gain =
        updater_.update_penalties(penalties, dispersion, unexplained_fraction_, groups_);
    // This leaves the effective parameters of a smooth term within about 0.1 of the optimum.
    constexpr double smooth_tolerance = 1e-3;
    if (smooth_ != nullptr && system_->is_direct()) return likelihood_gain <= smooth_tolerance;

    // A gain of 0.5 is one standard error. Probes add noise in proportion to the trace.
    return likelihood_gain <= (system_->is_direct() ? 0.005 : std::max(0.02, 2e-4 * random_count));
  }

  Objective objective_;
  std::span<const std::size_t> group_indices_;
  const SmoothPenalties* smooth_;  ///< Null without smooth terms.
  std::vector<Group> groups_;
  double row_count_;
  std::unique_ptr<RidgeSystem> system_;
  Vector base_penalty_;          ///< What `SmoothPenalties::base_precision` adds to Λ.
  Vector effective_parameters_;  ///< Of the last solution.

  Vector hessian_point_;      ///< The θ at which the Hessian of `point_` was summed.
  double margin_change_ = 0;  ///< The sum of the root mean square steps of the margins since then.
  double last_decrease_ = infinity;
  int solve_count_ = 0;  ///< Since the last step.

  Evaluation point_;             ///< Where the working linear model was formed.
  double curvature_factor_ = 1;  ///< Multiplies the Hessian that the system holds.
  // Weighted sums of squared working residuals, in the units of twice the objective.
  double residual_sum_ = 0;  ///< At `point_`.
  double initial_residual_sum_ = 0;
  double penalized_sum_ = 0;         ///< At the last solution, plus θᵀΛθ.
  double unexplained_fraction_ = 1;  ///< Of `initial_residual_sum_`, at the last solution.
  double last_dispersion_ = 0;
  bool has_moved_ = false;  ///< Whether a step has made `point_` depend on individual targets.
  PenaltyUpdater updater_;
};

}  // namespace

std::vector<GroupEstimate> make_initial_penalties(const Problem& problem,
                                                  const PenaltyGroups& groups,
                                                  const GroupScales& scales) {
  std::vector<GroupEstimate> estimates;
  for (const Group& group : make_groups(groups, scales, make_unbounded_objective(problem))) {
    const double l2 = group.is_estimated ? group.start_l2 : group.weak_l2;
    estimates.push_back({group.fixed_l2 > 0 ? group.fixed_l2 : l2, group.feature_count});
  }
  return estimates;
}

RemlEstimate estimate_penalties(const Problem& problem, const PenaltyGroups& groups,
                                const GroupScales& scales, RemlEstimate start) {
  return RemlEstimator(problem, groups, scales).run(std::move(start));
}

}  // namespace gradfit::solver
