#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/padded.hpp"
#include "core/thread_pool.hpp"
#include "gradfit/data.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit {

/// The number of classes per SIMD vector in the sparse kernels. Wider vectors would be mostly
/// padding.
constexpr std::size_t class_lanes = 4;

/// The memory layout of coefficients and sums in `TileKernels`. For a dense matrix, each output's
/// columns are contiguous, because the kernels vectorize across columns. For a sparse matrix, each
/// column's classes are contiguous, because an entry updates all its classes at once.
class Layout {
 public:
  Layout(const Matrix& x, std::size_t output_count)
      : column_count_(x.columns + 1),
        output_count_(output_count),
        column_stride_(x.is_sparse() && output_count > 1 ? round_up(output_count, class_lanes) : 1),
        output_stride_(x.is_sparse() ? 1 : round_up(column_count_, cache_line_doubles)),
        size_(
            round_up(x.is_sparse() ? column_count_ * column_stride_ : output_count * output_stride_,
                     cache_line_doubles)) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t get_index(std::size_t column, std::size_t output) const {
    return column * column_stride_ + output * output_stride_;
  }
  [[nodiscard]] std::size_t get_intercept_index(std::size_t output) const {
    return get_index(column_count_ - 1, output);
  }

  /// Returns `theta` in this layout, multiplied by the column scales, so that a pass need not scale
  /// its rows.
  [[nodiscard]] PaddedVector from_parameters(std::span<const double> theta,
                                             const ColumnScaling& scaling,
                                             ThreadPool& thread_pool) const {
    PaddedVector values(size_);
    for_each_parameter(thread_pool,
                       [&](std::size_t parameter, std::size_t index, std::size_t column) {
                         values[index] = theta[parameter] * scaling.scale[column];
                       });
    return values;
  }

  /// Copies `sums` from this layout to `out` in parameter order, multiplied by the column `scale`
  /// unless that is null.
  void to_parameters(const double* sums, const double* scale, double* out,
                     ThreadPool& thread_pool) const {
    for_each_parameter(
        thread_pool, [&](std::size_t parameter, std::size_t index, std::size_t column) {
          out[parameter] = scale != nullptr ? sums[index] * scale[column] : sums[index];
        });
  }

  /// Sets the intercept entries of `vector`, which the kernels do not sum, to `sums` × `factor`.
  void set_intercepts(std::span<const double> sums, double factor, double* vector) const {
    for (std::size_t k = 0; k < sums.size(); ++k) vector[get_intercept_index(k)] = sums[k] * factor;
  }

 private:
  /// Calls `visit(parameter index, layout index, column)` for each parameter, in parallel.
  template <class Visitor>
  void for_each_parameter(ThreadPool& thread_pool, const Visitor& visit) const {
    constexpr std::size_t cycles_per_parameter = 2;
    const auto visit_columns = [&](std::size_t first, std::size_t last) {
      if (output_count_ == 1) {
        for (std::size_t j = first; j < last; ++j) visit(j, j, j);
        return;
      }
      for (std::size_t j = first; j < last; ++j) {
        for (std::size_t k = 0; k < output_count_; ++k)
          visit(j * output_count_ + k, get_index(j, k), j);
      }
    };
    thread_pool.for_each_slice(column_count_, cycles_per_parameter * output_count_, visit_columns);
  }

  std::size_t column_count_;
  std::size_t output_count_;
  std::size_t column_stride_;
  std::size_t output_stride_;
  std::size_t size_;
};

}  // namespace gradfit
