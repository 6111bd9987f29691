#pragma once

#include <optional>

#include "solver/newton/woodbury_preconditioner.hpp"

namespace gradfit::solver {

/// A model of the columns as a few common factors plus nearly uncorrelated remainders. Where it
/// fits, low rank plus a diagonal approximates the Hessian of a quadratic loss better than any
/// affordable row sample does.
struct CommonFactors {
  /// Estimates the model from a few hundred rows, for one output. Returns `std::nullopt` if the
  /// remainders are clearly correlated.
  static std::optional<CommonFactors> estimate(Objective& objective);
  /// The cost of `estimate`, in CPU cycles.
  static double estimate_cost(const Shape& shape);

  /// Builds the Nyström preconditioner of `directions` at `point`, in one pass.
  [[nodiscard]] WoodburyPreconditioner make_preconditioner(Objective& objective,
                                                           const Evaluation& point) const;

  DenseMatrix directions;  ///< One parameter vector per factor, orthogonal to the intercept.
  /// The variance of the preconditioned eigenvalues, by which each step multiplies the gap.
  double gap_ratio = 1;
};

}  // namespace gradfit::solver
