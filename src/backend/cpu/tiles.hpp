#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/memory.hpp"
#include "core/rows.hpp"
#include "core/thread_pool.hpp"
#include "reduction/kernels/layout.hpp"
#include "reduction/kernels/tile_kernels.hpp"

namespace gradfit::backend {

class DenseTiles : public TileKernels {
 public:
  /// max_abs[j] = max(max_abs[j], |x[i][j]|) for each row with factors[i] > 0.
  virtual void update_max_abs(const double* factors, double* max_abs) = 0;
};

std::unique_ptr<DenseTiles> make_dense_tiles(const Matrix& x, std::span<const double> shift,
                                             std::size_t output_count);
/// For a dense `x` with at least one column.
std::unique_ptr<TileKernels> make_packed_tiles(const Matrix& x, std::span<const double> shift,
                                               std::size_t output_count, bool single_precision);
std::unique_ptr<TileKernels> make_sparse_tiles(const Matrix& x, std::span<const double> shift);
std::unique_ptr<TileKernels> make_sparse_class_tiles(const Matrix& x, std::span<const double> shift,
                                                     std::size_t output_count);

/// Returns the kernels for the storage format of `x`. An empty `shift` means zeros.
inline std::unique_ptr<TileKernels> make_tiles(const Matrix& x, std::span<const double> shift,
                                               std::size_t output_count) {
  if (!x.is_sparse()) return make_dense_tiles(x, shift, output_count);
  return output_count > 1 ? make_sparse_class_tiles(x, shift, output_count)
                          : make_sparse_tiles(x, shift);
}

}  // namespace gradfit::backend
