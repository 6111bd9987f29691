#pragma once

#include <cstddef>

#include "core/padded.hpp"
#include "core/thread_pool.hpp"

namespace gradfit::linalg {

/// A smaller value is packed as a float of 0. Its products would be subnormal, which is slow.
constexpr double min_packed_float = 1e-18;

/// A block of matrix rows, packed for a symmetric rank-k update. Each panel holds one cache line of
/// columns of every row. `Real` is float or double.
template <class Real>
class Panels {
 public:
  static constexpr std::size_t panel_width = cache_line_bytes / sizeof(Real);

  Panels(std::size_t column_count, std::size_t max_row_count)
      : column_count_(column_count),
        // One cache line of padding keeps the panels from mapping to the same cache set.
        panel_size_((max_row_count + 1) * panel_width),
        values_(get_stride() / panel_width * panel_size_) {}

  [[nodiscard]] std::size_t get_column_count() const { return column_count_; }
  /// Returns the column count rounded up to a multiple of `panel_width`.
  [[nodiscard]] std::size_t get_stride() const { return round_up(column_count_, panel_width); }
  /// Returns the index in `data()` of the entry at `row` and `column`.
  [[nodiscard]] std::size_t get_offset(std::size_t row, std::size_t column) const {
    return column / panel_width * panel_size_ + row * panel_width + column % panel_width;
  }
  Real* data() { return values_.data(); }
  [[nodiscard]] const Real* data() const { return values_.data(); }

  /// Stores `values` as row `row`. `values` has `get_stride()` entries, with zeros after the last
  /// column.
  void pack_row(std::size_t row, const double* values);

 private:
  std::size_t column_count_;
  std::size_t panel_size_;
  AlignedVector<Real> values_;
};

/// The destination of `add_products`: `sign` times the product (i, j) is added to
/// `values[i * stride + j]`. Its row and column capacities must be multiples of `panel_width`.
template <class Real>
struct ProductOutput {
  Real* values;
  std::size_t stride;
  Real sign = 1;
};

/// Memory that the caller will read next. The products are compute-bound, so they prefetch it.
struct PrefetchRange {
  const char* next = nullptr;
  const char* end = nullptr;
};

/// Adds Σ r rᵀ over the first `row_count` packed rows to the upper triangle of `output`, like BLAS
/// syrk. Entries just below the diagonal are also modified. With `thread_pool`, each entry is
/// computed by one thread, so the result does not depend on the thread count.
template <class Real>
void add_products(const Panels<Real>& panels, std::size_t row_count,
                  const ProductOutput<Real>& output, ThreadPool* thread_pool,
                  PrefetchRange prefetch_range = {});

}  // namespace gradfit::linalg
