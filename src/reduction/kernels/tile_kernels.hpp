#pragma once

#include <algorithm>
#include <cstddef>

#include "core/rows.hpp"
#include "core/thread_pool.hpp"

namespace gradfit {

struct RowDerivatives;

/// The arguments of `TileKernels::try_add_gradient`.
struct FusedGradient {
  const double* coefficients;  ///< Null for zeros.
  double intercept;
  bool stores_curvatures;  ///< Whether the caller reads `RowDerivatives::curvatures`.
  double* sums;
};

/// Matrix kernels on one tile of rows at a time, so that X is read from memory once for any number
/// of sums. On a CPU a tile fits in cache; on a device it may be a whole batch. All pointers are
/// into the back end's memory.
///
/// Below, x is a stored value minus its column's shift. Coefficients and sums use a `Layout`. The
/// value for row i and output k is at index k × `get_rows_per_tile()` + i, and `factors` must be
/// zero after the tile's last row.
class TileKernels {
 public:
  virtual ~TileKernels() = default;

  [[nodiscard]] virtual std::size_t get_rows_per_tile() const = 0;
  /// Sets the current tile to `rows`, at most `get_rows_per_tile()` of them.
  virtual void select_rows(RowRange rows) = 0;

  /// out[i, k] = Σ x[i][j] coefficients[j, k]
  virtual void compute_dot_products(const double* coefficients, double* out) = 0;
  /// out[i] = Σ (x[i][j] scale[j])²
  virtual void compute_squared_norms(const double* scale, double* out) = 0;
  /// sums[j, k] += Σ factors[i, k] x[i][j]
  virtual void add_rows(const double* factors, double* sums) = 0;
  /// sums[j, k] += Σ factors[i, k] (x[i][j] scale[j])²
  virtual void add_squares(const double* factors, const double* scale, double* sums) = 0;

  /// For a single output, has the effect of `compute_dot_products`, `Backend::evaluate_loss` and
  /// `add_rows` in one read of a tile that no cache holds, but stores no derivatives. Returns
  /// false, and has no effect, if these kernels do not support that.
  virtual bool try_add_gradient(const FusedGradient& /*gradient*/, RowDerivatives& /*rows*/) {
    return false;
  }

  /// Restricts `add_rows` and `add_squares` to the range `columns`, so that threads can share one
  /// array of sums. Returns false, and has no effect, if these kernels do not support that.
  virtual bool select_columns(RowRange /*columns*/) { return false; }
};

/// Selects each tile of `rows` and calls `visit` with it. A chunk of wide rows can take long, so
/// this periodically checks `thread_pool` for an interrupt, unless that is null.
template <class Visitor>
void for_each_tile(TileKernels& tiles, RowRange rows, const ThreadPool* thread_pool,
                   const Visitor& visit) {
  constexpr std::size_t tiles_per_check = 64;  // At most milliseconds.
  const std::size_t rows_per_tile = tiles.get_rows_per_tile();
  std::size_t tile_count = 0;
  for (std::size_t first = rows.first; first < rows.last; first += rows_per_tile) {
    const RowRange tile{first, std::min(rows.last, first + rows_per_tile)};
    tiles.select_rows(tile);
    visit(tile);
    if (++tile_count % tiles_per_check == 0 && thread_pool != nullptr)
      thread_pool->check_interrupt();
  }
}

}  // namespace gradfit
