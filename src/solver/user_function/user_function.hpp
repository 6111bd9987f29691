#pragma once

#include <utility>

#include "gradfit/minimize.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// Adapts a user's callbacks to gradient descent. Their curvature has no known bound, so it is
/// estimated locally by finite differences.
class UserFunction : public DifferentiableFunction {
 public:
  UserFunction(const ValueFunction& value, const GradientFunction& gradient, const Monitor& monitor)
      : value_(value), gradient_(gradient), monitor_(monitor) {}

  void evaluate(Point& point) override;
  /// Estimated at the last point evaluated, or at the first if the last value was not finite.
  double get_lipschitz_constant() override;
  [[nodiscard]] bool is_quadratic() const override { return false; }
  [[nodiscard]] const Vector& get_l1_weights() const override { return empty_l1_; }

  [[nodiscard]] double compute_value(const Vector& x) const { return value_(as_span(x)); }
  /// Returns the Hessian at `x` times the unit vector `direction`, by central differences.
  [[nodiscard]] Vector multiply_hessian(const Vector& x, const Vector& direction) const;
  /// Returns the minimum and the maximum eigenvalue of the Hessian at `x`.
  std::pair<double, double> estimate_curvature_range(const Vector& x);
  /// Throws `Error` if the user's gradient at `x` disagrees with central differences of the value.
  void check_gradient(Vector x);

 private:
  [[nodiscard]] Vector compute_gradient(Vector x) const;
  [[nodiscard]] double estimate_max_curvature_at(const Vector& x) const;

  const ValueFunction& value_;
  const GradientFunction& gradient_;
  const Monitor& monitor_;
  Vector empty_l1_;
  Vector first_theta_;
  Vector last_theta_;
};

}  // namespace gradfit::solver
