#include "design/factors/natural_spline.hpp"

#include <utility>

namespace gradfit::design {

NaturalSplineSpace::NaturalSplineSpace(std::vector<double> knots) : empty_table(std::move(knots)) {
  const Eigen::Index interior_count = std::ssize(empty_table.knots) - 2;
  differences.setZero(interior_count, interior_count + 2);
  overlaps.setZero(interior_count, interior_count);
  for (Eigen::Index i = 0; i < interior_count; ++i) {
    const double left = empty_table.get_length(i);
    const double right = empty_table.get_length(i + 1);
    differences.block<1, 3>(i, i) << 1 / left, -1 / left - 1 / right, 1 / right;
    overlaps(i, i) = (left + right) / 3;
    if (i > 0) overlaps(i, i - 1) = overlaps(i - 1, i) = left / 6;
  }
}

PieceTable NaturalSplineSpace::make_splines(const Eigen::MatrixXd& values,
                                            const Eigen::MatrixXd& second_derivatives) const {
  Eigen::MatrixXd curvatures = Eigen::MatrixXd::Zero(values.rows(), values.cols());
  curvatures.middleRows(1, second_derivatives.rows()) = second_derivatives;
  PieceTable table = empty_table;
  for (Eigen::Index i = 0; i + 1 < values.rows(); ++i) {
    const double length = table.get_length(i);
    Eigen::MatrixXd& piece = table.pieces.emplace_back(4, values.cols());
    piece.row(0) = values.row(i);
    piece.row(1) = (values.row(i + 1) - values.row(i)) / length -
                   length * (2 * curvatures.row(i) + curvatures.row(i + 1)) / 6;
    piece.row(2) = curvatures.row(i) / 2;
    piece.row(3) = (curvatures.row(i + 1) - curvatures.row(i)) / (6 * length);
  }
  return table;
}

}  // namespace gradfit::design
