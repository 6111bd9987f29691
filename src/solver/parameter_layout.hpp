#pragma once

#include "solver/function.hpp"

/// Helpers for parameter vectors, which store `output_count` consecutive entries per column.
namespace gradfit::solver {

/// Views `values` as a matrix with one row per output and one column per data column.
template <class Values>
auto reshape_by_output(const Values& values, Index output_count) {
  return Eigen::Map<const DenseMatrix>(values.data(), output_count, values.size() / output_count);
}

/// Repeats each entry of `per_column` `output_count` times, giving one entry per parameter.
inline Vector repeat_per_output(const Vector& per_column, Index output_count) {
  if (output_count == 1) return per_column;
  return per_column.transpose().replicate(output_count, 1).reshaped();
}

/// Subtracts each column's mean over the classes. Softmax probabilities are invariant to that
/// shift, and the centered `values` have the minimum norm.
template <class Values>
void center_classes(Values&& values, Index output_count) {
  for (Index first = 0; first < values.size() && output_count > 1; first += output_count) {
    Eigen::Map<Vector> classes(values.data() + first, output_count);
    classes.array() -= classes.mean();
  }
}

/// Centers the features of the Gram matrix `sums`, by eliminating the intercept in its last row and
/// column. These are zero in a model without an intercept, whose features are not centered.
inline SquareMatrix compute_centered_gram(const SquareMatrix& sums) {
  const Index size = sums.rows() - 1;
  SquareMatrix gram = sums.topLeftCorner(size, size);
  if (const double total = sums(size, size); total > 0)
    gram -= sums.col(size).head(size) * sums.row(size).head(size) / total;
  return gram;
}

/// For each column, the largest change that `values` causes in a margin (under softmax, in the
/// difference of two margins) per unit of the scaled feature z.
inline Vector compute_margin_sensitivity(const Vector& values, Index output_count) {
  if (output_count == 1) return values.cwiseAbs();
  const auto matrix = reshape_by_output(values, output_count);
  return matrix.colwise().maxCoeff() - matrix.colwise().minCoeff();
}

}  // namespace gradfit::solver
