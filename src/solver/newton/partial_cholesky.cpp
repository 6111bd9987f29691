#include "solver/newton/partial_cholesky.hpp"

#include <cmath>
#include <numeric>
#include <utility>

#include "core/random.hpp"

namespace gradfit::solver {
namespace {

/// Rank-revealing Cholesky with diagonal pivoting. Eigen's LDLT pivots on the original diagonal,
/// which does not reveal the rank.
PartialCholesky factor_with_pivots(SquareMatrix matrix, std::vector<Index> order, double threshold,
                                   const ThreadPool& thread_pool) {
  const Index size = matrix.rows();
  Vector remaining = matrix.diagonal();
  Index rank = 0;
  for (; rank < size; ++rank) {
    thread_pool.check_interrupt();
    Index pivot = 0;
    if (!(remaining.tail(size - rank).maxCoeff(&pivot) > threshold)) break;
    pivot += rank;
    std::swap(order[rank], order[pivot]);
    std::swap(remaining[rank], remaining[pivot]);
    matrix.row(rank).swap(matrix.row(pivot));
    matrix.col(rank).swap(matrix.col(pivot));

    auto column = matrix.col(rank).tail(size - rank);
    const Vector factor_row = matrix.row(rank).head(rank);
    column.noalias() -= matrix.bottomLeftCorner(size - rank, rank) * factor_row;
    column /= std::sqrt(remaining[rank]);
    remaining.tail(size - rank) -= column.cwiseAbs2();
  }
  linalg::Cholesky factor(rank);
  for (Index i = 0; i < rank; ++i) std::copy_n(&matrix(i, i), rank - i, factor.get_row(i) + i);
  return {{order.begin(), order.begin() + rank},
          {order.begin() + rank, order.end()},
          std::move(factor)};
}

/// Inverse iteration. Only the order of magnitude matters, so two iterations suffice.
double estimate_min_eigenvalue(const linalg::Cholesky& factor) {
  Random random(0);
  Vector vector = Vector::NullaryExpr(factor.size(), [&] { return random.draw_uniform() - 0.5; });
  for (int round = 0; round < 2; ++round) {
    vector.normalize();
    factor.solve(vector.data());
  }
  return 1 / vector.norm();
}

}  // namespace

std::optional<PartialCholesky> compute_partial_cholesky(std::size_t size,
                                                        const RowWriter& write_row,
                                                        double threshold, bool requires_full_rank,
                                                        ThreadPool& thread_pool) {
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  if (order.empty()) return PartialCholesky{{}, {}, linalg::Cholesky(), 1};

  // Without pivoting the factorization is many times faster, and usually sufficient.
  {
    linalg::Cholesky factor(size);
    for (std::size_t i = 0; i < size; ++i) write_row(i, factor.get_row(i) + i);
    const std::vector<std::size_t> dropped_columns = factor.factorize(threshold, &thread_pool);
    const double min_eigenvalue = estimate_min_eigenvalue(factor);
    if (dropped_columns.empty() && min_eigenvalue > threshold)
      return PartialCholesky{std::move(order), {}, std::move(factor), min_eigenvalue};
    if (requires_full_rank) return std::nullopt;
    // Pivoting keeps better-conditioned columns, which makes the minimum-norm solution more
    // accurate, so it is skipped only for a large matrix with a well-conditioned factor.
    constexpr std::size_t max_cheap_pivoting_size = 300;
    constexpr double safety_factor = 1e4;
    if (size > max_cheap_pivoting_size && min_eigenvalue > safety_factor * threshold)
      return PartialCholesky{
          std::move(order), {dropped_columns.begin(), dropped_columns.end()}, std::move(factor)};
  }
  SquareMatrix matrix(size, size);
  for (Index i = 0; i < matrix.cols(); ++i) write_row(i, &matrix(i, i));
  matrix.triangularView<Eigen::StrictlyUpper>() = matrix.transpose();
  return factor_with_pivots(std::move(matrix), std::move(order), threshold, thread_pool);
}

}  // namespace gradfit::solver
