#pragma once

#include <cstddef>

#include "core/padded.hpp"

namespace gradfit::linalg {

/// A row-major matrix in the padded layout that `multiply` reads. `Real` is float or double.
template <class Real>
class PaddedMatrix {
 public:
  PaddedMatrix() = default;
  PaddedMatrix(std::size_t max_row_count, std::size_t max_column_count)
      : stride_(round_up(max_column_count, 2 * values_per_line) + values_per_line),
        values_(round_up(max_row_count, values_per_line) * stride_) {}

  [[nodiscard]] bool empty() const { return values_.empty(); }
  [[nodiscard]] std::size_t get_stride() const { return stride_; }
  Real* get_row(std::size_t index) { return values_.data() + index * stride_; }
  [[nodiscard]] const Real* get_row(std::size_t index) const {
    return values_.data() + index * stride_;
  }

 private:
  static constexpr std::size_t values_per_line = cache_line_bytes / sizeof(Real);

  /// An odd number of cache lines, so that a column does not map to a single cache set.
  std::size_t stride_ = 0;
  AlignedVector<Real> values_;
};

/// Memory that the caller will read next. A product is compute-bound, so it prefetches the range
/// at an even rate.
struct PrefetchRegion {
  const void* start = nullptr;
  std::size_t byte_count = 0;
};

/// The operands of `multiply` other than the right factor. `left` and `out` are row-major.
struct MatrixProduct {
  /// `row_count` × `depth`. Each row must be readable up to a multiple of 8 entries.
  const double* left;
  std::size_t left_stride;
  /// `row_count` × `column_count`. Each row is written up to the end of its last cache line.
  double* out;
  std::size_t out_stride;
  std::size_t row_count;
  std::size_t depth;
  std::size_t column_count;
  bool accumulates;  ///< Whether to add to `out` instead of overwriting it.
  PrefetchRegion prefetch_region = {};
};

/// Computes `product.left` × `right` on the calling thread, like BLAS gemm. The products and short
/// partial sums have the precision of `right`. No dimension may be 0.
void multiply(const MatrixProduct& product, const PaddedMatrix<float>& right);
void multiply(const MatrixProduct& product, const PaddedMatrix<double>& right);

/// Writes the transpose of the first `row_count` × `column_count` entries of `source` to
/// `destination`. It includes the rows of `source` up to a whole cache line of `destination`.
void transpose(const PaddedMatrix<float>& source, std::size_t row_count, std::size_t column_count,
               PaddedMatrix<float>& destination);
void transpose(const PaddedMatrix<double>& source, std::size_t row_count, std::size_t column_count,
               PaddedMatrix<double>& destination);

}  // namespace gradfit::linalg
