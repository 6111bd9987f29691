#pragma once

#include "design/factors/piece_table.hpp"

namespace gradfit::design {

/// The natural cubic splines on some knots. The values y at all knots and the second derivatives γ
/// at the interior ones satisfy `differences` y = `overlaps` γ, and the integral of the squared
/// second derivative is γᵀ `overlaps` γ (Green and Silverman, 1994). Lengths are in units of the
/// table's scale.
struct NaturalSplineSpace {
  explicit NaturalSplineSpace(std::vector<double> knots);

  /// Returns the spline of each column of `values` and `second_derivatives`.
  [[nodiscard]] PieceTable make_splines(const Eigen::MatrixXd& values,
                                        const Eigen::MatrixXd& second_derivatives) const;

  PieceTable empty_table;
  Eigen::MatrixXd differences;
  Eigen::MatrixXd overlaps;
};

}  // namespace gradfit::design
