#pragma once

namespace gradfit::solver {

/// Student's t distribution. With infinite degrees of freedom it is the normal distribution.
struct StudentT {
  double degrees_of_freedom;

  /// P(|T| ≥ |t|).
  [[nodiscard]] double compute_two_sided_p_value(double t) const;
  /// The t whose two-sided p-value is `probability`, found by bisection.
  [[nodiscard]] double compute_critical_value(double probability) const;
};

}  // namespace gradfit::solver
