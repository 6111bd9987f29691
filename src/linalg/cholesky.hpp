#pragma once

#include <cstddef>
#include <vector>

#include "core/padded.hpp"
#include "core/thread_pool.hpp"

namespace gradfit::linalg {

/// Stores a symmetric matrix A and, after `factorize`, its upper triangular Cholesky factor U, with
/// UᵀU = A.
class Cholesky {
 public:
  explicit Cholesky(std::size_t size = 0)
      : size_(size),
        stride_(compute_stride(size)),
        values_(stride_ * round_up(size, cache_line_doubles)) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t get_stride() const { return stride_; }
  /// Returns row `index`. Only its entries on and above the diagonal are meaningful.
  double* get_row(std::size_t index) { return values_.data() + index * stride_; }
  [[nodiscard]] const double* get_row(std::size_t index) const {
    return values_.data() + index * stride_;
  }

  /// Factorizes in place, and returns the indices of the excluded columns: those whose pivot is not
  /// above `threshold`. `solve` ignores their entries and returns 0 for them. `thread_pool` may be
  /// null.
  std::vector<std::size_t> factorize(double threshold, ThreadPool* thread_pool);
  /// Replaces each of the `vector_count` consecutive vectors v in `values` with A⁻¹ v.
  void solve(double* values, std::size_t vector_count = 1) const;
  /// The same, with the vectors divided among the threads.
  void solve(double* values, std::size_t vector_count, ThreadPool& thread_pool) const;
  /// Removes `column` from an existing factorization, in O(size²) time.
  void exclude_column(std::size_t column);

 private:
  /// Returns an odd number of cache lines, so that a column does not map to a single cache set.
  static std::size_t compute_stride(std::size_t size) {
    return round_up(size, cache_line_doubles) | cache_line_doubles;
  }

  std::size_t size_;
  std::size_t stride_;
  AlignedVector<double> values_;  ///< The row of an excluded column is zero.
};

double dot(const double* left, const double* right, std::size_t count);
/// `destination` += `factor` × `source`, for `count` elements.
void axpy(double factor, const double* source, std::size_t count, double* destination);

}  // namespace gradfit::linalg
