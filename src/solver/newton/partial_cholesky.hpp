#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// The Cholesky factor of a well-conditioned principal submatrix of a symmetric matrix.
struct PartialCholesky {
  std::vector<Index> column_order;     ///< The matrix column for each column of `factor`.
  std::vector<Index> dropped_columns;  ///< Nearly linear combinations of the other columns.
  linalg::Cholesky factor;
  double min_eigenvalue = 0;  ///< An estimate; 0 if columns were dropped or pivoting was used.
};

/// Writes one row of a unit-diagonal matrix, from the diagonal entry to the last column.
using RowWriter = std::function<void(std::size_t, double*)>;

/// Factors a `size` × `size` matrix, keeping the columns whose pivots exceed `threshold`. If
/// `requires_full_rank`, returns `std::nullopt` instead of dropping columns.
std::optional<PartialCholesky> compute_partial_cholesky(std::size_t size,
                                                        const RowWriter& write_row,
                                                        double threshold, bool requires_full_rank,
                                                        ThreadPool& thread_pool);

}  // namespace gradfit::solver
