#pragma once

#include <algorithm>
#include <cstddef>

#include "reduction/shape.hpp"

namespace gradfit {

/// About one millisecond.
constexpr double negligible_cycles = 3e6;

/// The cycles to evaluate a loss or a probability for `margin_count` margins without SIMD.
inline double estimate_scalar_losses(std::size_t margin_count) {
  return 50 * static_cast<double>(margin_count);
}

/// The cycles of a Cholesky factorization, which runs on the host: size³/6 multiply-adds at about
/// ten per cycle, plus O(size²) copying.
inline double estimate_factorization(std::size_t parameter_count) {
  const auto size = static_cast<double>(parameter_count);
  return size * size * (size / 60 + 12);
}

/// Estimates the time of a back end's passes, in host processor cycles. Estimates only select
/// between methods, so an error affects run time but not accuracy. They must come from operation
/// counts and never from timings or the number of threads, or results would not be reproducible.
class CostModel {
 public:
  constexpr virtual ~CostModel() = default;

  /// One evaluation of the loss and its gradient, or one Hessian product.
  [[nodiscard]] virtual double estimate_pass(const Shape& shape) const = 0;
  /// Adding one row to a Hessian.
  [[nodiscard]] virtual double estimate_gram_row(const Shape& shape,
                                                 bool single_precision) const = 0;
  /// Whether the Hessian of all rows has a kernel that costs less per row than a sample does.
  [[nodiscard]] virtual bool has_narrow_gram(const Shape& shape) const = 0;

  /// Whether copying a small sample of the rows costs far less than a pass.
  [[nodiscard]] virtual bool is_sampling_cheap() const { return true; }

  /// Forming the Hessian from `row_fraction` of the rows, and factorizing it.
  [[nodiscard]] double estimate_hessian(const Shape& shape, double row_fraction = 1,
                                        bool single_precision = false) const {
    const auto size = static_cast<double>(shape.get_parameter_count());
    const double cycles_per_row = row_fraction == 1 && has_narrow_gram(shape)
                                      ? size * (size / 20 + 1)
                                      : estimate_gram_row(shape, single_precision);
    return row_fraction * static_cast<double>(shape.row_count) * cycles_per_row +
           estimate_factorization(shape.get_parameter_count());
  }
};

}  // namespace gradfit
