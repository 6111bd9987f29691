#pragma once

#include <Eigen/Core>
#include <vector>

#include "design/factors/value_sample.hpp"
#include "gradfit/design.hpp"

namespace gradfit::design {

/// A `Basis` under construction, with every function in every piece. It has no pieces outside its
/// knots yet.
struct PieceTable {
  /// Uses the distance from the first knot to the last as the scale.
  explicit PieceTable(std::vector<double> knots)
      : knots(std::move(knots)), scale(this->knots.back() - this->knots.front()) {}

  /// Returns the length of piece `index`, in units of `scale`.
  [[nodiscard]] double get_length(Eigen::Index index) const {
    return (knots[index + 1] - knots[index]) / scale;
  }
  /// Replaces the row of functions f with f × `matrix`.
  void transform_functions(const Eigen::MatrixXd& matrix);
  void drop_first_function();
  /// Subtracts from each function its mean over the rows of `sample`.
  void center_functions(const ValueSample& sample);
  /// Returns the functions, extended linearly beyond the outer knots.
  [[nodiscard]] Basis make_basis() const;

  std::vector<double> knots;  ///< Strictly ascending.
  double scale;
  /// The piece that starts at each knot but the last, with a row per power and a column per
  /// function.
  std::vector<Eigen::MatrixXd> pieces;
};

/// Returns the piece with this `origin` whose functions are `width` columns of `powers`, starting
/// at `first_function`.
BasisPiece make_basis_piece(const Eigen::MatrixXd& powers, double origin,
                            Eigen::Index first_function, Eigen::Index width);

/// Returns all functions of `basis` at `x`.
Eigen::RowVectorXd evaluate_functions(const Basis& basis, double x);

}  // namespace gradfit::design
