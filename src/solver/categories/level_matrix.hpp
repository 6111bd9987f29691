#pragma once

#include <Eigen/SparseCore>
#include <cstddef>
#include <type_traits>

#include "core/rows.hpp"
#include "core/thread_pool.hpp"
#include "solver/function.hpp"

/// Matrices with one row per level. Each column is one right-hand side, so a sparse product reads
/// its indices once for all of them.
namespace gradfit::solver {

using LevelMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using LevelMap = Eigen::Map<LevelMatrix>;
using ConstLevelMap = Eigen::Map<const LevelMatrix>;
using CellMatrix = Eigen::SparseMatrix<double, Eigen::RowMajor>;

/// The number of columns that are solved together. One row of them is a cache line.
constexpr Index max_level_width = 8;

/// Returns the smallest width for which there are kernels: 1, or a multiple of 4.
constexpr Index pad_level_width(Index width) { return width == 1 ? 1 : (width + 3) / 4 * 4; }

/// Calls `visit.template operator()<Width>(first)` for groups of columns that cover a padded
/// `width`.
template <class Visitor>
void for_each_column_group(Index width, const Visitor& visit) {
  if (width == 1) return visit.template operator()<1>(0);
  Index first = 0;
  for (; first + max_level_width <= width; first += max_level_width)
    visit.template operator()<max_level_width>(first);
  if (first < width) visit.template operator()<4>(first);
}

/// `Width` adjacent values of a row.
template <int Width>
using RowSegment = Eigen::Array<double, Width, 1>;

/// Chunks of the rows of `cells` that have about equally many entries. The rows of a small category
/// can hold most of them.
class CellPartition {
 public:
  /// It borrows `cells`. `result_size` is as in `RowPartition`.
  CellPartition(const CellMatrix& cells, double cycles_per_entry, double result_size = 0)
      : cells_(cells),
        positions_(cells.nonZeros() + cells.rows(),
                   cycles_per_entry * static_cast<double>(cells.nonZeros() + cells.rows()),
                   result_size) {}

  [[nodiscard]] std::size_t get_chunk_count() const { return positions_.get_chunk_count(); }
  RowRange operator[](std::size_t chunk) const;

 private:
  const CellMatrix& cells_;
  RowPartition positions_;  ///< Of the entries, with one more for each row.
};

/// `out` += `factor` × `cells` × `x`, where `x` and `out` have a padded `width`.
void add_cell_product(const CellMatrix& cells, double factor, const double* x, Index width,
                      double* out, ThreadPool& thread_pool);

/// Writes each row of `x`, which has a padded `width`, times its entry of `factors` to `out`.
void scale_level_rows(const Vector& factors, const double* x, Index width, double* out);

/// Returns `left`ᵀ diag(`weights`) `right`. An empty `weights` means ones.
DenseMatrix multiply_transposed(const Eigen::Ref<const LevelMatrix>& left, const Vector& weights,
                                const Eigen::Ref<const LevelMatrix>& right,
                                ThreadPool& thread_pool);

}  // namespace gradfit::solver
