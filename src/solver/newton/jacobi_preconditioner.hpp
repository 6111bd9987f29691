#pragma once

#include "solver/objective.hpp"

namespace gradfit::solver {

/// Jacobi preconditioner for the centered columns: a diagonal plus, for each output, a rank-one
/// term for the high-curvature direction of the column means.
struct JacobiPreconditioner {
  /// Uses `point.sums.diagonal` if present. Otherwise assumes equal curvature for all rows, which
  /// needs no pass.
  static JacobiPreconditioner from_evaluation(const Objective& objective, const Evaluation& point);

  /// The preconditioner restricted to `subset`.
  [[nodiscard]] JacobiPreconditioner select_features(const FeatureSubset& subset) const;
  /// Σ weights × r², where r is `residual` after eliminating the intercept.
  [[nodiscard]] double compute_centered_squared_norm(const Vector& residual,
                                                     const Vector& weights) const;
  /// Writes the preconditioned `residual` to `out`. `inverse` is the inverse of the diagonal; a
  /// zero entry keeps its parameter fixed.
  void solve(const Vector& residual, const Vector& inverse, Vector& out) const;

  Vector diagonal;    ///< Includes the L2 penalty.
  Vector center;      ///< Each column's curvature-weighted mean; 0 for the intercept.
  Vector curvatures;  ///< The sum of the weighted row curvatures, for each output.
  bool has_intercept = false;
};

/// Without a penalty the Hessian has no lower bound. CG in double precision cannot resolve a
/// direction whose curvature relative to the diagonal is below this, so it counts as collinear.
constexpr double min_relative_curvature = 1e-12;

/// The elementwise reciprocal of `values`, with 0 for entries below the smallest normal double.
Vector invert_or_zero(const Vector& values);

}  // namespace gradfit::solver
