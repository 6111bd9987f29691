// Converts the arguments of the back-end interface to those of the kernels.
#pragma once

#include "backend/cuda/kernels.hpp"
#include "reduction/kernels/backend.hpp"

namespace gradfit::cuda {

/// Returns the range `rows` of `x`, which must be dense and in device memory.
inline MatrixView make_view(const Matrix& x, RowRange rows, const double* shift = nullptr) {
  const auto view_storage = [&](this const auto& self, const auto& storage) -> MatrixView {
    if constexpr (requires { storage.row_stride; }) {
      return {storage.values + static_cast<std::ptrdiff_t>(rows.first) * storage.row_stride,
              sizeof(*storage.values) == sizeof(float),
              rows.size(),
              x.columns,
              storage.row_stride,
              storage.column_stride,
              shift};
    } else if constexpr (requires { storage.array; }) {
      return std::visit(self, storage.array);
    }
    throw std::logic_error("upload_rows accepts only dense matrices");
  };
  return std::visit(view_storage, x.storage);
}

/// Returns the address of entry `first` of `values`, or null if it is empty.
inline const double* get_optional_entry(std::span<const double> values, std::size_t first) {
  return values.empty() ? nullptr : values.data() + first;
}

inline LossRows make_loss_rows(const RowDerivatives& rows, RowRange tile) {
  const EvaluationPoint& point = rows.point;
  return {point.loss,
          point.curvature,
          point.damping,
          point.scaling->target_shift,
          point.scaling->weight_scale,
          rows.data.y.data() + tile.first,
          get_optional_entry(rows.data.weights, tile.first),
          get_optional_entry(rows.data.offsets, tile.first),
          rows.computes_pearson,
          rows.derivatives.data(),
          rows.curvatures.data(),
          rows.probabilities.data()};
}

inline void add_loss_sums(const LossSums& sums, std::size_t output, RowDerivatives& rows) {
  rows.loss += sums.loss;
  rows.pearson += sums.pearson;
  rows.derivative_sums[output] += sums.derivative;
  rows.curvature_sums[output] += sums.curvature;
}

std::unique_ptr<TileKernels> make_tiles(const Matrix& x, std::span<const double> shift,
                                        std::size_t output_count);
std::unique_ptr<GramKernel> make_gram(const Matrix& x, const EvaluationPoint& point,
                                      const HessianSpec& spec);

}  // namespace gradfit::cuda
