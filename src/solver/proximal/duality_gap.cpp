#include "solver/proximal/duality_gap.hpp"

#include <algorithm>
#include <cmath>

#include "solver/unpenalized/unpenalized_solver.hpp"

namespace gradfit::solver {
namespace {

/// Computes both bounds at `point`. `gradient(j, k)` returns the centred gradient for column j and
/// output k. `projection_gap` is added to both.
template <class Gradient>
DualityGap compute_gap_bounds(const Objective& objective, const Evaluation& point,
                              const Gradient& gradient, double projection_gap = 0) {
  const Index output_count = objective.get_output_count();
  const Index feature_count = objective.size() / output_count - 1;
  double dual_scale = 1;
  double l2_conjugate_gap = 0;
  double unscaled_gap = 0;  // Summed term by term, so that it does not cancel.
  double gradient_dot_theta = 0;
  double l2_penalty = 0;
  for (Index j = 0, i = 0; j < feature_count; ++j) {
    const bool is_unpenalized = objective.is_unpenalized(j);
    for (Index k = 0; k < output_count; ++k, ++i) {
      const double theta = point.theta[i];
      const double partial = gradient(j, k);
      if (is_unpenalized) {
        const double mean_square = objective.get_parameterization().mean_square[j];
        if (partial != 0)
          projection_gap += partial * partial / (point.sums.curvatures[k] * mean_square);
        continue;
      }
      const double l1 = objective.get_l1_weights()[i];
      if (theta == 0 && std::abs(partial) <= l1) continue;
      const double l2 = objective.get_l2_weights()[i];
      if (std::abs(partial) > l1) dual_scale = std::min(dual_scale, l1 / std::abs(partial));
      unscaled_gap += l1 * std::abs(theta) + partial * theta;
      gradient_dot_theta += partial * theta;
      l2_penalty += l2 * theta * theta / 2;
      // The decrease that this parameter could achieve if the loss were linear.
      const double loss_partial = partial - l2 * theta;
      const double optimality_residual = soft_threshold(-loss_partial, l1) - l2 * theta;
      if (optimality_residual != 0)
        l2_conjugate_gap += optimality_residual * optimality_residual / (2 * l2);
      l2_conjugate_gap += l1 * std::abs(theta) + std::clamp(loss_partial, -l1, l1) * theta;
    }
  }

  double rescaled_gap = unscaled_gap - (1 - dual_scale) * gradient_dot_theta;
  // Rescaling the dual point adds a Bregman divergence per row. Convexity bounds the sum by
  // `shrinkage` times the loss, and χ² bounds it by `shrinkage`², which for the squared loss is
  // exact up to a factor of 2.
  if (const double shrinkage = 1 - dual_scale; shrinkage > 0) {
    const double chi_squared = objective.is_quadratic() ? point.sums.loss : point.sums.pearson;
    rescaled_gap +=
        shrinkage * (std::min(point.sums.loss, shrinkage * chi_squared) + shrinkage * l2_penalty);
  }

  for (Index k = 0; k < objective.get_output_count(); ++k) {
    const double partial = gradient(feature_count, k);
    if (partial != 0) projection_gap += partial * partial / point.sums.curvatures[k];
  }
  const auto clamp_gap = [&](double gap) {
    return gap + projection_gap < point.value ? std::max(0.0, gap + projection_gap) : point.value;
  };
  return {clamp_gap(rescaled_gap), clamp_gap(l2_conjugate_gap)};
}

}  // namespace

DualityGap compute_duality_gap(const Objective& objective, const Evaluation& point,
                               UnpenalizedSolver* unpenalized) {
  if (unpenalized == nullptr)
    return compute_gap_bounds(objective, point, CenteredGradient(objective, point));
  unpenalized->set_point(point.theta);
  Evaluation projected;
  projected.gradient = point.gradient;
  const double curvature = unpenalized->eliminate_gradient(projected.gradient);
  return compute_gap_bounds(objective, point, CenteredGradient(objective, projected), curvature);
}

double compute_gap_after_step(Objective& objective, const Evaluation& point, const Vector& step,
                              UnpenalizedSolver* unpenalized) {
  // The relative rounding error of a long sum.
  constexpr double sum_relative_error = 4 * machine_epsilon;
  // Within this margin change, the loss derivatives deviate from linear by less than a third.
  constexpr double max_relative_margin_change = 0.25;
  const bool is_quadratic = objective.is_quadratic();
  const LossEvaluation::Result step_totals =
      objective.compute_sums(point.theta, {.step = as_span(step), .computes_diagonal = true});
  if (!is_quadratic && !(step_totals.max_margin_change.of_curved_rows <=
                         max_relative_margin_change * objective.get_curvature_length_scale()))
    return point.value;

  Evaluation after_step;
  after_step.theta = point.theta;
  double step_curvature = objective.multiply_hessian(after_step, step, after_step.gradient);
  after_step.gradient += point.gradient;
  if (unpenalized != nullptr) {
    unpenalized->set_point(point.theta);
    step_curvature += unpenalized->eliminate_gradient(after_step.gradient);
  }
  const CenteredGradient gradient(objective, after_step);
  // Summation leaves an error in each gradient entry, proportional to the magnitude of its terms,
  // that no step can remove.
  const auto remove_rounding_error = [&](Index j, Index k) {
    const Index i = j * objective.get_output_count() + k;
    const double theta = point.theta[i] + step[i];
    // Both expressions bound that magnitude, by the Cauchy-Schwarz inequality.
    const double term_magnitude =
        std::fmin(is_quadratic ? HUGE_VAL : std::sqrt(step_totals.diagonal[i] * point.sums.pearson),
                  2 * std::sqrt(objective.get_parameterization().mean_square[j] * point.sums.loss));
    const double rounding_error =
        sum_relative_error * (term_magnitude + objective.get_l2_weights()[i] * std::abs(theta));
    const double l1 = objective.get_l1_weights()[i];
    const double partial = gradient(j, k);
    const double optimal_partial =
        theta != 0 ? -std::copysign(l1, theta) : std::clamp(partial, -l1, l1);
    return optimal_partial + soft_threshold(partial - optimal_partial, rounding_error);
  };
  return std::min(
      point.value,
      compute_gap_bounds(objective, point, remove_rounding_error).get_min() + step_curvature);
}

}  // namespace gradfit::solver
