#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "reduction/batch.hpp"

namespace gradfit {

/// The arguments of `Backend::make_tile_kernels` besides the matrix.
struct KernelSpec {
  std::span<const double> shift;
  std::size_t output_count = 1;
  bool allows_single_precision = false;
};

/// How threads divide one pass over a batch. Each chunk of rows has its own result, so wide data
/// has few chunks. Their kernels then run nested parallel loops, in which each thread adds to its
/// own slice of the columns.
class PassPlan {
 public:
  /// `cycles` and `result_size` are as for `RowPartition`. Without `allows_column_slices`, only the
  /// rows are divided.
  PassPlan(const Batch& batch, const KernelSpec& spec, double cycles, std::size_t result_size,
           bool allows_column_slices = true);

  [[nodiscard]] const RowPartition& get_chunks() const { return chunks_; }
  /// Returns the kernels for one chunk. They borrow this plan.
  [[nodiscard]] std::unique_ptr<TileKernels> make_kernels() const;

 private:
  const Batch& batch_;
  KernelSpec spec_;
  RowPartition chunks_;
  std::vector<RowRange> column_slices_;  ///< Empty if only the rows are divided.
  std::size_t rows_per_tile_ = 0;        ///< Only with `column_slices_`.
};

}  // namespace gradfit
