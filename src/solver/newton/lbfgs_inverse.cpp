#include "solver/newton/lbfgs_inverse.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solver/categories/grouped_spec.hpp"
#include "solver/categories/level_null_space.hpp"

namespace gradfit::solver {

LossEvaluation LbfgsInverse::make_evaluation_spec(std::span<const double> curvatures) const {
  LossEvaluation spec = approximation_.make_evaluation_spec(objective_, curvatures);
  spec.point.damping = damping_controller_.get_damping();
  return spec;
}

/// Classification is not damped: an overlong logistic step is overlong for most rows, so
/// backtracking suffices. Under other losses, one rare level can make the step arbitrarily long.
void LbfgsInverse::record_step_length(double length) {
  if (!objective_.is_quadratic() && !objective_.get_loss_traits().is_classification)
    damping_controller_.record_step_length(length);
}

bool LbfgsInverse::reset_damping() {
  damping_controller_ = {};
  return is_factor_damped_;
}

bool LbfgsInverse::update_penalty(const Evaluation& point) {
  secant_pairs_.clear();
  if (common_factors_) low_rank_ = common_factors_->make_preconditioner(objective_, point);
  const LevelElimination* levels = factor_->get_levels();
  factor_ = std::make_unique<HessianFactor>(objective_, point, approximation_,
                                            null_space_.redundant_indices,
                                            levels != nullptr ? levels->get_hessian() : nullptr);
  return !factor_->has_near_dependent_columns();
}

double LbfgsInverse::estimate_rebuild_cost() const {
  if (approximation_.grouping != Grouping::none)
    return estimate_grouped_hessian(objective_).value();
  return approximation_.estimate_cost(objective_.get_cost_model(), objective_.get_shape());
}

std::unique_ptr<HessianFactor> LbfgsInverse::make_factor(Objective& objective,
                                                         const Evaluation& point) const {
  auto factor = std::make_unique<HessianFactor>(objective, point, approximation_,
                                                null_space_.redundant_indices);
  if (approximation_.is_exact()) factor->determine_rank(objective, point);
  return factor;
}

Evaluation LbfgsInverse::evaluate_origin() const {
  LossEvaluation spec =
      HessianApproximation{.grouping = approximation_.grouping}.make_evaluation_spec(objective_,
                                                                                     {});
  spec.point.curvature = CurvatureKind::expected;
  return objective_.evaluate(Vector::Zero(objective_.size()), std::move(spec));
}

bool LbfgsInverse::rebuild(Evaluation& point) {
  secant_pairs_.clear();
  is_factor_damped_ = point.sums.is_damped;
  if (point.sums.groups.is_incomplete) return false;
  // An L2 penalty below the rounding error of the curvature becomes significant as the curvature
  // decreases, so the rank test is repeated. A penalty that the test missed is under 1e-26 of the
  // curvature, so it is still negligible at this ratio.
  constexpr double retest_ratio = 1e-4;
  if (objective_.has_l2() && rank_test_curvature_ > min_normal &&
      point.sums.sum_curvatures() < retest_ratio * rank_test_curvature_) {
    null_space_ = {};
    rank_test_curvature_ = 0;
  }
  factor_ = make_factor(objective_, point);
  if (factor_->has_near_dependent_columns()) return false;
  if (common_factors_) low_rank_ = common_factors_->make_preconditioner(objective_, point);
  has_vanished_curvature_ = !factor_->get_null_space().redundant_indices.empty();
  if (!has_vanished_curvature_ || rank_test_curvature_ > 0) return true;
  rank_test_curvature_ = std::fmax(point.sums.sum_curvatures(), min_normal);

  // Saturated rows have no curvature and can look like collinearity, so the rank is tested at a
  // point where all rows have equal curvature.
  if (objective_.is_quadratic() ||
      (objective_.get_loss_traits().is_classification &&
       point.theta.head(point.theta.size() - objective_.get_output_count()).isZero(0))) {
    null_space_ = factor_->get_null_space();
    has_vanished_curvature_ = false;
    return true;
  }
  const Evaluation origin = evaluate_origin();
  if (origin.sums.groups.is_incomplete) return false;
  // Keep the ratio of penalty to curvature the same at `origin` as at `point`.
  constexpr double max_curvature_ratio = 1e100;  // Prevents overflow.
  Parameterization parameterization = objective_.get_parameterization();
  parameterization.l2 *=
      std::fmin(origin.sums.sum_curvatures() / rank_test_curvature_, max_curvature_ratio);
  Objective origin_objective = objective_.with_parameterization(std::move(parameterization));

  null_space_ = make_factor(origin_objective, origin)->get_null_space();
  return rebuild(point);
}

void LbfgsInverse::add_secant_pair(const Point& from, const Point& to) {
  // The exact Hessian of a quadratic needs no correction.
  if (approximation_.is_exact() && objective_.is_quadratic()) return;
  secant_pairs_.add_pair(from, to);
}

NewtonStep LbfgsInverse::compute_step(const Evaluation& point, double gap_tolerance) {
  const LevelElimination* levels = factor_->get_levels();
  const double distortion = levels != nullptr ? levels->compute_ridge_distortion() : 1;
  Vector direction = secant_pairs_.compute_direction(point.gradient, [&](const Vector& residual) {
    if (!low_rank_) return Vector(factor_->solve(residual, gap_tolerance / distortion));
    Vector solution;
    low_rank_->solve(residual, solution);
    return solution;
  });
  double gap = std::abs(point.gradient.dot(direction)) / 2;
  if (low_rank_) gap = std::max(gap, point.gradient.dot(factor_->solve(point.gradient).col(0)) / 2);
  // Along redundant levels, only the penalty can decrease.
  const double gap_bound =
      distortion > 1 ? std::min(distortion * gap, gap + objective_.compute_penalty(point.theta))
                     : gap;
  constexpr double max_harmless_distortion = 2;  // A step then still quarters the gap.
  return {std::move(direction), gap_bound, false, distortion > max_harmless_distortion};
}

Collinearity LbfgsInverse::find_collinearity(const Evaluation& point) {
  if (LevelElimination* levels = factor_->get_levels();
      levels != nullptr && !objective_.has_full_l2()) {
    // A row without curvature connects no levels, and only these losses give every row some.
    const bool has_curved_rows = objective_.is_quadratic() ||
                                 objective_.get_loss_traits().has_log_link ||
                                 objective_.get_loss().family == Loss::logistic;
    std::optional<LevelElimination> at_origin;
    if (!has_curved_rows) {
      const Evaluation origin = evaluate_origin();
      if (!origin.grouped_hessian) return {{}, std::nullopt, {}};
      levels = &at_origin.emplace(objective_, origin.grouped_hessian, false);
    }
    return levels->find_null_space(objective_.get_l2_weights())
        .find_collinearity(objective_.get_parameterization(), null_space_.vectors, point.theta);
  }
  if (null_space_.redundant_indices.empty()) return {};
  return project_to_least_norm(objective_.get_parameterization(), null_space_.vectors, point.theta);
}

}  // namespace gradfit::solver
