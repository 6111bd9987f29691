#include "solver/newton/common_factors.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/panels.hpp"
#include "solver/newton/nystrom_approximation.hpp"

namespace gradfit::solver {
namespace {

/// Estimates `CommonFactors::gap_ratio` to within about 0.01.
constexpr std::size_t factor_sample_row_count = 320;

/// Returns `columns` × `columns`ᵀ.
SquareMatrix compute_outer_products(const DenseMatrix& columns) {
  constexpr Index block_size = 128;  // The packed block stays in L2.
  linalg::Panels<float> panels(columns.rows(), block_size);
  const std::size_t stride = panels.get_stride();
  AlignedVector<float> sums(stride * stride);
  PaddedVector column(stride);
  for (Index first = 0; first < columns.cols(); first += block_size) {
    const Index count = std::min(block_size, columns.cols() - first);
    for (Index j = 0; j < count; ++j) {
      std::copy_n(columns.col(first + j).data(), columns.rows(), column.data());
      panels.pack_row(j, column.data());
    }
    linalg::add_products(panels, count, {sums.data(), stride}, nullptr);
  }
  return SquareMatrix::NullaryExpr(columns.rows(), columns.rows(), [&](Index i, Index j) {
    return static_cast<double>(sums[std::min(i, j) * stride + std::max(i, j)]);
  });
}

/// Scales each nonzero column of `columns` to unit length, and returns the factors.
Vector normalize_columns(DenseMatrix& columns) {
  Vector factors = invert_or_zero(columns.colwise().norm());
  for (Index j = 0; j < columns.cols(); ++j) columns.col(j) *= factors[j];
  return factors;
}

/// Returns an orthonormal basis of the eigenvectors of `gram` whose eigenvalues are far above the
/// others, and deflates `gram`. The basis has at least `min_count` vectors, and fewer than
/// `NystromApproximation::max_rank`.
DenseMatrix extract_dominant_eigenvectors(SquareMatrix& gram, Index min_count) {
  // Sampling noise alone gives up to 4 times the mean (Marchenko and Pastur, 1967).
  constexpr double min_eigenvalue_ratio = 6;
  constexpr int iteration_count = 5;  // Each reduces the error by about that ratio.
  const Index size = gram.rows();
  DenseMatrix vectors(size, NystromApproximation::max_rank - 1);
  Index count = 0;
  for (; count < vectors.cols(); ++count) {
    Index largest = 0;
    gram.diagonal().maxCoeff(&largest);
    Vector product = gram.col(largest);
    for (int iteration = 0; iteration < iteration_count; ++iteration) {
      vectors.col(count) = product.normalized();
      product = gram * vectors.col(count);
    }
    const double eigenvalue = product.dot(vectors.col(count));
    const double mean = gram.trace() / static_cast<double>(size - count);
    if (!(eigenvalue > (count < min_count ? 0 : min_eigenvalue_ratio * mean))) break;
    vectors.col(count) =
        (product - vectors.leftCols(count) * (vectors.leftCols(count).transpose() * product))
            .normalized();
    gram -= product * (product / eigenvalue).transpose();
  }
  return vectors.leftCols(count);
}

}  // namespace

double CommonFactors::estimate_cost(const Shape& shape) {
  constexpr double cycles_per_entry = 60;  // Two Gram matrices, and a few sweeps.
  return cycles_per_entry * static_cast<double>(factor_sample_row_count * shape.feature_count);
}

std::optional<CommonFactors> CommonFactors::estimate(Objective& objective) {
  const auto sample = objective.get_dataset().copy_sample(factor_sample_row_count, false);
  const Data data = sample->get_view();
  const ColumnScaling& scaling = objective.get_scaling();
  const Index feature_count = objective.size() - 1;
  const Vector center = scaling.scale.back() * objective.get_parameterization().mean;
  DenseMatrix rows(data.x.rows, feature_count);
  if (data.x.rows < factor_sample_row_count / 2) return std::nullopt;
  RowReader reader(data.x);
  for (Index i = 0; i < rows.rows(); ++i) {
    const Row row = reader[i];
    const double factor = std::sqrt(get_weight(data, i) * scaling.weight_scale);
    for (Index j = 0; j < feature_count; ++j)
      rows(i, j) = factor * ((row.values[j] - scaling.shift[j]) * scaling.scale[j] - center[j]);
  }

  const Vector column_factors = normalize_columns(rows);
  SquareMatrix gram = compute_outer_products(rows);
  const DenseMatrix scores = extract_dominant_eigenvectors(gram, objective.has_intercept() ? 0 : 1);
  const DenseMatrix loadings = rows.transpose() * scores;
  rows.noalias() -= scores * loadings.transpose();
  const auto column_count = static_cast<double>((normalize_columns(rows).array() > 0).count());
  // The squared correlations of the remainders, less what sampling noise explains.
  const double noise = (column_count - 1) / static_cast<double>(rows.rows() - scores.cols());
  const double spread = compute_outer_products(rows).squaredNorm() / column_count - 1 - noise;
  // Even uncorrelated columns have this much spread in all the rows.
  const double min_spread = column_count / static_cast<double>(objective.get_shape().row_count);
  CommonFactors result{DenseMatrix(feature_count + 1, scores.cols()),
                       std::max(spread, 0.0) + min_spread};
  constexpr double max_gap_ratio = 0.06;  // The minimizer soon rejects a slower preconditioner.
  if (!(result.gap_ratio < max_gap_ratio)) return std::nullopt;
  result.directions.topRows(feature_count) = column_factors.asDiagonal() * loadings;
  result.directions.row(feature_count) =
      -center.head(feature_count).transpose() * result.directions.topRows(feature_count);
  return result;
}

WoodburyPreconditioner CommonFactors::make_preconditioner(Objective& objective,
                                                          const Evaluation& point) const {
  NystromApproximation nystrom(JacobiPreconditioner::from_evaluation(objective, point));
  if (directions.cols() > 0) {
    auto [products, gram] = objective.multiply_hessian(point, directions);
    // Gram-Schmidt makes the directions conjugate.
    for (Index k = 0; k < directions.cols(); ++k) {
      const Vector cross = gram.col(k);
      const Vector product = products.col(k);
      if (!(cross[k] > 0)) continue;
      nystrom.add_direction(product, cross[k]);
      products -= product * (cross / cross[k]).transpose();
      gram -= cross * (cross / cross[k]).transpose();
    }
  }
  return std::move(nystrom).make_preconditioner(objective.get_thread_pool());
}

}  // namespace gradfit::solver
