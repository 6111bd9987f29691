#include "design/factors/piece_table.hpp"

#include <algorithm>
#include <utility>

#include "core/feature_product.hpp"

namespace gradfit::design {
namespace {

/// Returns the value and the derivative at `t` of the polynomials in `powers`, as a linear piece.
Eigen::MatrixXd compute_tangent(const Eigen::MatrixXd& powers, double t) {
  Eigen::MatrixXd tangent = Eigen::MatrixXd::Zero(2, powers.cols());
  for (Eigen::Index power = powers.rows(); power-- > 0;) {
    tangent.row(1) = tangent.row(1) * t + tangent.row(0);
    tangent.row(0) = tangent.row(0) * t + powers.row(power);
  }
  return tangent;
}

/// Returns the index of the first nonzero column of `powers`, and the index after the last.
std::pair<Eigen::Index, Eigen::Index> find_nonzero_columns(const Eigen::MatrixXd& powers) {
  Eigen::Index first = 0;
  Eigen::Index last = powers.cols();
  while (first < last && powers.col(first).isZero(0)) ++first;
  while (first < last && powers.col(last - 1).isZero(0)) --last;
  return {first, last};
}

}  // namespace

void PieceTable::transform_functions(const Eigen::MatrixXd& matrix) {
  for (Eigen::MatrixXd& piece : pieces) piece = piece * matrix;
}

void PieceTable::drop_first_function() {
  for (Eigen::MatrixXd& piece : pieces) piece = piece.rightCols(piece.cols() - 1).eval();
}

void PieceTable::center_functions(const ValueSample& sample) {
  const Basis basis = make_basis();
  Eigen::RowVectorXd sums = Eigen::RowVectorXd::Zero(pieces[0].cols());
  double total = 0;
  for (const auto [value, row_count] : sample.entries) {
    sums += row_count * evaluate_functions(basis, value);
    total += row_count;
  }
  for (Eigen::MatrixXd& piece : pieces) piece.row(0) -= sums / total;
}

Basis PieceTable::make_basis() const {
  std::vector<Eigen::MatrixXd> all_pieces{compute_tangent(pieces.front(), 0)};
  all_pieces.append_range(pieces);
  all_pieces.push_back(compute_tangent(pieces.back(), get_length(std::ssize(pieces) - 1)));
  const Eigen::Index function_count = pieces[0].cols();
  Eigen::Index width = 1;
  for (const Eigen::MatrixXd& powers : all_pieces) {
    const auto [first, last] = find_nonzero_columns(powers);
    width = std::max(width, last - first);
  }
  Basis basis{static_cast<std::size_t>(function_count), scale, knots};
  for (std::size_t index = 0; index < all_pieces.size(); ++index) {
    const Eigen::Index first =
        std::min(find_nonzero_columns(all_pieces[index]).first, function_count - width);
    basis.pieces.push_back(
        make_basis_piece(all_pieces[index], knots[index == 0 ? 0 : index - 1], first, width));
  }
  return basis;
}

BasisPiece make_basis_piece(const Eigen::MatrixXd& powers, double origin,
                            Eigen::Index first_function, Eigen::Index width) {
  BasisPiece piece{origin, static_cast<std::size_t>(first_function)};
  for (const auto& row : powers.middleCols(first_function, width).rowwise())
    piece.coefficients.emplace_back(row.begin(), row.end());
  return piece;
}

Eigen::RowVectorXd evaluate_functions(const Basis& basis, double x) {
  Eigen::RowVectorXd values =
      Eigen::RowVectorXd::Zero(static_cast<Eigen::Index>(basis.function_count));
  const std::size_t first = evaluate_basis(basis, x, values.data());
  std::ranges::rotate(values, values.end() - static_cast<std::ptrdiff_t>(first));
  return values;
}

}  // namespace gradfit::design
