#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "reduction/batch.hpp"
#include "reduction/kernels/layout.hpp"

namespace gradfit {

/// A parameter vector in the form that `TileKernels` multiply by.
class Operand {
 public:
  /// An empty `theta` means zeros. With `is_point`, the scaling's fixed coefficients are added;
  /// they are no part of a direction.
  Operand(const Batch& batch, std::span<const double> theta, const Layout& layout,
          const ColumnScaling& scaling, bool is_point)
      : intercepts(scaling.output_count), backend_(&batch.backend) {
    if (theta.empty()) return;
    const auto coefficients = theta.first(theta.size() - scaling.output_count);
    for (std::size_t k = 0; k < scaling.output_count; ++k)
      intercepts[k] = theta[coefficients.size() + k] * scaling.scale.back();
    const std::size_t fixed_count = is_point ? scaling.fixed_coefficients.size() : 0;
    if (fixed_count == 0 &&
        std::ranges::all_of(coefficients, [](double value) { return value == 0; }))
      return;
    PaddedVector values = layout.from_parameters(theta, scaling, batch.thread_pool);
    for (std::size_t j = 0; j < fixed_count; ++j)
      values[layout.get_index(j, 0)] += scaling.fixed_coefficients[j];
    coefficients_ = backend_->upload(std::move(values));
  }

  /// Writes the margins of the current tile, without the intercepts.
  void write_margins(TileKernels& kernels, const BackendArray& margins) const {
    if (coefficients_.empty()) return backend_->copy(nullptr, margins.size, margins.data());
    kernels.compute_dot_products(coefficients_.data(), margins.data());
  }

  /// Returns null for zeros.
  [[nodiscard]] const double* get_coefficients() const { return coefficients_.data(); }

  std::vector<double> intercepts;

 private:
  const Backend* backend_;
  BackendArray coefficients_;  ///< Empty for zeros, which need no product.
};

}  // namespace gradfit
