#pragma once

#include <cstddef>

#include "backend/cpu/cpu_cost_model.hpp"
#include "core/padded.hpp"
#include "core/rows.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit::backend {

/// Accumulates Σ c z zᵀ for a dense matrix with few columns. Packing such rows would cost more than
/// their products, so it vectorizes across rows.
class NarrowGram {
 public:
  static constexpr std::size_t max_column_count = CpuCostModel::max_narrow_column_count;

  NarrowGram(const Matrix& x, const ColumnScaling& scaling);

  /// Adds the rows of `tile`. `curvatures` must be zero-padded to the end of its cache line.
  void add_tile(RowRange tile, const double* curvatures);
  void merge(const NarrowGram& other);
  /// Writes the sums in the layout of `LossEvaluation::Result::hessian`.
  void write_upper_triangle(double* triangle) const;

 private:
  Matrix x_;
  const ColumnScaling* scaling_;
  PaddedVector columns_;  ///< One block of scaled rows z, column-major.
  PaddedVector sums_;     ///< A cache line of partial sums for each pair of columns.
};

}  // namespace gradfit::backend
