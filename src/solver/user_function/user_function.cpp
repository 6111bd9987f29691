#include "solver/user_function/user_function.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "solver/first_order/lanczos.hpp"

namespace gradfit::solver {
namespace {

/// The function values one small step below and above `x` in coordinate `j`.
struct CentralDifference {
  CentralDifference(const ValueFunction& value, Vector& x, Index j, double step_multiplier = 1) {
    // The cube root of machine epsilon, which balances rounding error and truncation error.
    const double relative_step = 6e-6 * step_multiplier;
    const double center = x[j];
    step = (center + relative_step * std::max(1.0, std::abs(center))) - center;
    // The second step size is for a small coordinate near the domain's boundary, as in a logarithm.
    for (const double size : {step, relative_step * std::abs(center)}) {
      step = size;
      x[j] = center - step;
      below = value(as_span(x));
      x[j] = center + step;
      above = value(as_span(x));
      if (std::isfinite(get_derivative())) break;
    }
    x[j] = center;
  }

  [[nodiscard]] double get_derivative() const { return (above - below) / (2 * step); }

  double step = 0;
  double below = 0;
  double above = 0;
};

}  // namespace

Vector UserFunction::compute_gradient(Vector x) const {
  if (monitor_.interrupted && monitor_.interrupted()) throw Interrupted();
  Vector gradient = Vector::Zero(x.size());
  if (gradient_) gradient_(as_span(x), {gradient.data(), static_cast<std::size_t>(x.size())});
  for (Index j = 0; j < x.size() && !gradient_; ++j)
    gradient[j] = CentralDifference(value_, x, j).get_derivative();
  return gradient;
}

void UserFunction::evaluate(Point& point) {
  point.value = point.theta.allFinite() ? value_(as_span(point.theta)) : NAN;
  if (!std::isfinite(point.value)) {
    point.gradient = Vector::Zero(point.theta.size());
    last_theta_ = first_theta_;
    return;
  }
  point.gradient = compute_gradient(point.theta);
  last_theta_ = point.theta;
  if (first_theta_.size() == 0) first_theta_ = last_theta_;
}

Vector UserFunction::multiply_hessian(const Vector& x, const Vector& direction) const {
  // The fourth root of machine epsilon, because the gradients may be finite differences themselves.
  const double step = 1e-4 * std::max(1.0, x.lpNorm<Eigen::Infinity>());
  return (compute_gradient(x + step * direction) - compute_gradient(x - step * direction)) /
         (2 * step);
}

double UserFunction::estimate_max_curvature_at(const Vector& x) const {
  return estimate_max_eigenvalue(
      x.size(), [&](const Vector& direction) { return multiply_hessian(x, direction); });
}

double UserFunction::get_lipschitz_constant() {
  // If the value increased although the curvature is not positive, no rate is known to be stable.
  const double curvature = last_theta_.size() == 0 ? 0 : estimate_max_curvature_at(last_theta_);
  return curvature > 0 ? curvature : infinity;
}

std::pair<double, double> UserFunction::estimate_curvature_range(const Vector& x) {
  const auto multiply_negated = [&](const Vector& direction) -> Vector {
    return -multiply_hessian(x, direction);
  };
  return {-estimate_max_eigenvalue(x.size(), multiply_negated), estimate_max_curvature_at(x)};
}

void UserFunction::check_gradient(Vector x) {
  constexpr double relative_tolerance = 1e-4;  // Central differences are far more accurate.
  constexpr double relative_error = 1e3 * machine_epsilon;
  const double value = value_(as_span(x));
  const Vector user_gradient = compute_gradient(x);
  for (Index j = 0; j < x.size(); ++j) {
    const CentralDifference difference(value_, x, j);
    // A single-precision function is too noisy for so short a step; a longer step reveals that
    // error.
    const double difference_error = std::abs(difference.get_derivative() -
                                             CentralDifference(value_, x, j, 100).get_derivative());
    // At a kink, any value between the one-sided derivatives is a valid subgradient.
    const double second_difference = std::abs(difference.above - 2 * value + difference.below);
    const double tolerance =
        3 * difference_error + relative_tolerance * std::abs(difference.get_derivative()) +
        (second_difference + relative_error * std::abs(value)) / difference.step +
        relative_tolerance * difference.step;
    if (!std::isfinite(tolerance) ||
        std::abs(user_gradient[j] - difference.get_derivative()) <= tolerance)
      continue;
    fail(
        "the gradient does not match the function: where x[{}] is {:.6g}, it gives the derivative "
        "{:.6g} but finite differences give {:.6g}; correct it, omit it, or turn check_gradient "
        "off",
        j, x[j], user_gradient[j], difference.get_derivative());
  }
}

}  // namespace gradfit::solver
