#include "solver/user_function/probe.hpp"

#include <cmath>

#include "core/random.hpp"

namespace gradfit::solver {
namespace {

double estimate_rounding_error(double value) { return 1e3 * machine_epsilon * std::abs(value); }

/// Computes the Newton direction by conjugate gradients. In an ill-conditioned region it follows
/// the low-curvature direction, to which the gradient is nearly orthogonal.
Vector compute_newton_direction(const UserFunction& function, const Point& center) {
  constexpr Index max_step_count = 50;
  Vector step = Vector::Zero(center.theta.size());
  Vector residual = -center.gradient;
  Vector direction = residual;
  for (Index k = 0; k < std::min(2 * step.size(), max_step_count) && direction.norm() > 0; ++k) {
    const Vector product =
        direction.norm() * function.multiply_hessian(center.theta, direction.normalized());
    const double previous_squared_norm = residual.squaredNorm();
    if (!(direction.dot(product) > 0)) return direction;
    const double length = previous_squared_norm / direction.dot(product);
    step += length * direction;
    residual -= length * product;
    direction = residual + residual.squaredNorm() / previous_squared_norm * direction;
  }
  return step;
}

/// Evaluates geometrically growing steps along `direction` until the value increases, and updates
/// `result`.
void probe_direction(const UserFunction& function, const Point& center, const Vector& direction,
                     double min_decrease, ProbeResult& result) {
  constexpr int max_power = 10;  // Steps range from 4^-10 to 4^10 times `direction`.
  Point lowest{center.theta, center.value, {}};
  bool has_increased = false;
  for (int power = -max_power; power <= max_power && !has_increased; ++power) {
    const Vector x = center.theta + std::ldexp(1, 2 * power) * direction;
    const double value = function.compute_value(x);
    has_increased =
        !std::isfinite(value) || value > lowest.value + estimate_rounding_error(lowest.value);
    if (!has_increased && value < lowest.value) lowest = {x, value, {}};
  }
  result.is_flat &= !has_increased;
  const double decrease = center.value - lowest.value;
  result.has_asymptote |= !has_increased && decrease > estimate_rounding_error(center.value);
  const bool is_lowest = !result.lower_point || lowest.value < result.lower_point->value;
  if (is_lowest && decrease > std::max(min_decrease, estimate_rounding_error(center.value)))
    result.lower_point = std::move(lowest);
}

/// At a quarter of the distance, the second difference shrinks by 16 for a smooth function, but
/// only by 4 at a kink.
bool is_nondifferentiable(const UserFunction& function, const Point& center,
                          const Vector& direction) {
  constexpr double distance = 1e-3;  // Well above the finite-difference step of the gradient.
  const auto compute_second_difference = [&](double offset) {
    return function.compute_value(center.theta + offset * direction) +
           function.compute_value(center.theta - offset * direction) - 2 * center.value;
  };
  const double short_difference = compute_second_difference(distance / 4);
  return short_difference > estimate_rounding_error(center.value) &&
         8 * short_difference > compute_second_difference(distance);
}

}  // namespace

ProbeResult probe_neighborhood(const UserFunction& function, const Point& center,
                               double min_decrease) {
  constexpr int random_direction_count = 8;  // For a saddle that is not aligned with the axes.
  const Index size = center.theta.size();
  const Vector scales = center.theta.cwiseAbs().cwiseMax(1);
  ProbeResult result;
  const auto probe_both_directions = [&](const Vector& direction) {
    probe_direction(function, center, direction, min_decrease, result);
    probe_direction(function, center, -direction, min_decrease, result);
  };
  for (Index j = 0; j < size; ++j) probe_both_directions(scales[j] * Vector::Unit(size, j));
  Random random(0);
  for (int k = 0; k < random_direction_count && size > 1; ++k) {
    const Vector direction =
        scales.unaryExpr([&](double scale) { return scale * random.draw_normal(); });
    probe_both_directions(direction);
    if (k == 0) result.has_kink = is_nondifferentiable(function, center, direction);
  }
  const Vector newton = compute_newton_direction(function, center);
  if (newton.allFinite() && newton.norm() > 0) {
    // This direction may be too short to show the behavior far from `center`, so only its lower
    // point counts.
    ProbeResult newton_result = result;
    probe_direction(function, center, newton, min_decrease, newton_result);
    result.lower_point = std::move(newton_result.lower_point);
  }
  return result;
}

}  // namespace gradfit::solver
