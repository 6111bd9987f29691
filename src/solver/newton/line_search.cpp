#include "solver/newton/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gradfit::solver {
namespace {

/// The Armijo condition, or its derivative form if `predicted_decrease` is tiny.
bool has_sufficient_decrease(const Point& from, const Point& to, double predicted_decrease,
                             double end_derivative) {
  constexpr double armijo_constant = 1e-4;  // The standard value.
  // Below this fraction of the value, a decrease can be lost in rounding error. The derivative
  // stays accurate, so it is tested instead (Hager and Zhang, 2005).
  constexpr double min_relative_decrease = 1e-6;
  if (!std::isfinite(to.value) || !std::isfinite(end_derivative)) return false;
  return to.value <= from.value - armijo_constant * predicted_decrease ||
         (predicted_decrease <= min_relative_decrease * from.value &&
          end_derivative <= predicted_decrease / 2);
}

}  // namespace

std::optional<LineSearchResult> run_line_search(Objective& objective, const Point& from,
                                                const Vector& direction,
                                                const LossEvaluation& extra_sums) {
  // Where the curvature is nearly zero, the Newton step can be too long by any factor.
  constexpr int max_trial_count = 100;
  // The change of the L1 penalty at `length`, summed per parameter to avoid cancellation.
  const auto compute_l1_change = [&](double length) {
    double change = 0;
    for (Index j = 0; j < objective.get_l1_weights().size(); ++j) {
      if (direction[j] == 0) continue;
      const double theta = from.theta[j];
      const double delta = length * direction[j];
      const bool keeps_sign = theta != 0 && (theta > 0 ? theta + delta >= 0 : theta + delta <= 0);
      change +=
          objective.get_l1_weights()[j] *
          (keeps_sign ? (theta > 0 ? delta : -delta) : std::abs(theta + delta) - std::abs(theta));
    }
    return change;
  };
  const double descent = -from.gradient.dot(direction);
  const LossEvaluation backtracking_sums{.gradient = extra_sums.gradient,
                                         .computes_pearson = extra_sums.computes_pearson};
  double length = 1;
  for (int trial = 0; trial < max_trial_count; ++trial) {
    Vector theta = from.theta + length * direction;
    const double l1_change = compute_l1_change(length);
    const double predicted_decrease = length * descent - l1_change;
    if (!(predicted_decrease > 0) || !std::isfinite(predicted_decrease) || theta == from.theta)
      break;
    Evaluation to =
        objective.evaluate(std::move(theta), trial == 0 ? extra_sums : backtracking_sums);
    if (has_sufficient_decrease(from, to, predicted_decrease,
                                length * to.gradient.dot(direction) + l1_change)) {
      return LineSearchResult{std::move(to), length};
    }
    // The minimum of the quadratic interpolant, within the standard safeguards.
    const double shrink_factor =
        predicted_decrease / (2 * (to.value - from.value + predicted_decrease));
    length *= std::isfinite(shrink_factor) && trial < 3 ? std::clamp(shrink_factor, 0.1, 0.5) : 0.1;
    constexpr double max_margin_change = 1e8;  // For margins on a log scale.
    if (trial == 1 && !objective.get_loss_traits().is_residual_based)
      length =
          std::min(length, max_margin_change / objective.compute_margin_change_bound(direction));
  }
  return std::nullopt;
}

std::optional<LineSearchResult> extend_step(Objective& objective, const Point& from,
                                            const Point& to, const Vector& direction,
                                            const LossEvaluation& extra_sums) {
  constexpr double min_derivative_fraction = 0.5;  // An inexact Newton step leaves less.
  constexpr double max_length = 1e4;  // Longer steps amplify errors in high-curvature directions.
  double start_derivative = 0;
  double end_derivative = 0;
  double absolute_sum = 0;
  double length = max_length;
  for (Index j = 0; j < direction.size(); ++j) {
    if (direction[j] == 0) continue;
    const double l1 = objective.get_l1_weights()[j];
    const double theta = to.theta[j];
    // The coefficient has reached or crossed zero, so the objective has a kink on this line.
    if (l1 > 0 && (theta == 0 || (theta > 0 ? from.theta[j] < 0 : from.theta[j] > 0))) return {};
    start_derivative += (from.gradient[j] + std::copysign(l1, theta)) * direction[j];
    end_derivative += (to.gradient[j] + std::copysign(l1, theta)) * direction[j];
    absolute_sum += (std::abs(to.gradient[j]) + l1) * std::abs(direction[j]);
    if (l1 > 0 && -theta / direction[j] > 0) length = std::min(length, -theta / direction[j]);
  }
  if (!(end_derivative < min_derivative_fraction * start_derivative &&
        start_derivative < -directional_derivative_tolerance * absolute_sum))
    return {};
  if (end_derivative > start_derivative)
    length = std::min(length, end_derivative / (start_derivative - end_derivative));
  Vector extension = length * direction;
  for (Index j = 0; j < direction.size(); ++j) {
    if (objective.get_l1_weights()[j] > 0 && -to.theta[j] / direction[j] == length)
      extension[j] = -to.theta[j];
  }
  std::optional<LineSearchResult> result = run_line_search(objective, to, extension, extra_sums);
  if (result) result->length = 1 + result->length * length;
  return result;
}

}  // namespace gradfit::solver
