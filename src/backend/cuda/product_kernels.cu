// Prepares rows for cuBLAS, and sums its products.

#include <cmath>
#include <numeric>

#include "backend/cuda/launch.cuh"
#include "reduction/kernels/hessian_sampling.hpp"

namespace gradfit::cuda {
namespace {

/// Returns the number that multiplies the factors of row `i` in a Hessian, or 0 to omit the row.
__device__ double compute_row_multiplier(const HessianRows& rows, std::size_t i) {
  if (rows.is_outer_product) return 1;
  double probability = 0;
  double factor_sum = 0;
  for (std::size_t k = 0; k < rows.curvatures.output_count; ++k) {
    const std::size_t index = k * rows.curvatures.stride + i;
    const double curvature = rows.curvatures.values[index];
    factor_sum += rows.factors[index];
    if (curvature > 0)
      probability += rows.sampling_rates == nullptr
                         ? 1
                         : rows.sampling_rates[k] * curvature *
                               (rows.squared_norms[i] + rows.squared_intercept);
  }
  const double weight = draw_sample_weight(rows.first_row + i, probability);
  return weight > 0 ? std::sqrt(weight) / std::sqrt(factor_sum) : 0;
}

}  // namespace

void pack_rows(const MatrixView& x, const Packing& packing, double* out, std::size_t stride) {
  const std::size_t width = x.column_count + (packing.has_intercept ? 1 : 0);
  for_each_index(x.row_count * width, [=] __device__(std::size_t index) {
    const std::size_t i = index / width;
    const std::size_t j = index - i * width;
    double value = 1;
    if (j < x.column_count) {
      const std::size_t row = packing.row_indices != nullptr ? packing.row_indices[i] : i;
      const std::size_t column = packing.column_indices != nullptr ? packing.column_indices[j] : j;
      const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(row) * x.row_stride +
                                    static_cast<std::ptrdiff_t>(column) * x.column_stride;
      value = x.has_floats ? static_cast<const float*>(x.values)[offset]
                           : static_cast<const double*>(x.values)[offset];
      if (x.shift != nullptr) value -= x.shift[j];
    }
    if (packing.scale != nullptr) value *= packing.scale[j];
    if (packing.is_squared) value *= value;
    const std::size_t count = packing.factor_count;
    for (std::size_t k = 0; k < count; ++k)
      out[i * stride + j * count + k] =
          packing.factors != nullptr ? value * packing.factors[i * count + k] : value;
  });
}

void add_product(const MatrixProduct& product, double* sums, std::size_t stride) {
  // cuBLAS gives each block about this many results, so a small result alone would idle the GPU.
  constexpr std::size_t results_per_block = 128 * 128;
  constexpr std::size_t min_slice_size = 64;  // A shorter product is mostly its output.
  const std::size_t row_count = product.row_count;
  const std::size_t size = row_count * product.column_count;
  if (size == 0) return;
  const std::size_t max_slice_count =
      1 + get_device_limits().block_count / (1 + size / results_per_block);
  MatrixProduct slice = product;
  // Slices start at multiples of `min_slice_size`, which keeps them aligned.
  slice.inner_count = (product.inner_count / max_slice_count / min_slice_size + 1) * min_slice_size;
  const std::size_t full_count = product.inner_count / slice.inner_count;
  const std::size_t first_remaining = full_count * slice.inner_count;
  const std::size_t count = full_count + (first_remaining < product.inner_count ? 1 : 0);
  const DeviceArray<double> array = allocate_array(count * size);
  double* partials = array.get();
  if (full_count > 0) multiply_matrices(slice, full_count, partials, row_count);
  slice.inner_count = product.inner_count - first_remaining;
  slice.left.values += first_remaining * (slice.left.is_transposed ? 1 : slice.left.column_stride);
  slice.right.values +=
      first_remaining * (slice.right.is_transposed ? slice.right.column_stride : 1);
  if (count > full_count) multiply_matrices(slice, 1, partials + full_count * size, row_count);
  for_each_index(size, [=] __device__(std::size_t index) {
    double sum = 0;
    for (std::size_t k = 0; k < count; ++k) sum += partials[k * size + index];
    sums[index / row_count * stride + index % row_count] += sum;
  });
}

SelectedRows select_hessian_rows(const HessianRows& rows) {
  // Each thread counts the selected rows of one range, and then writes them at their offset.
  const std::size_t row_count = rows.curvatures.row_count;
  const std::size_t output_count = rows.curvatures.output_count;
  const std::size_t range_count = std::min(row_count, get_device_limits().block_count * block_size);
  const std::size_t range_size = (row_count - 1) / range_count + 1;
  const DeviceArray<std::size_t> offset_array = allocate_array<std::size_t>(range_count);
  std::size_t* offsets = offset_array.get();
  for_each_index(range_count, [=] __device__(std::size_t range) {
    std::size_t count = 0;
    for (std::size_t i = range * range_size; i < std::min(row_count, (range + 1) * range_size); ++i)
      count += compute_row_multiplier(rows, i) != 0 ? 1 : 0;
    offsets[range] = count;
  });
  std::vector<std::size_t> counts(range_count + 1);
  copy_values(offsets, range_count, counts.data());
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), std::size_t{0});
  copy_values(counts.data(), range_count, offsets);

  const std::size_t total = counts.back();
  SelectedRows selected{total, allocate_array<std::size_t>(total),
                        allocate_array(total * output_count)};
  std::size_t* indices = selected.indices.get();
  double* factors = selected.factors.get();
  for_each_index(range_count, [=] __device__(std::size_t range) {
    std::size_t offset = offsets[range];
    for (std::size_t i = range * range_size; i < std::min(row_count, (range + 1) * range_size);
         ++i) {
      const double multiplier = compute_row_multiplier(rows, i);
      if (multiplier == 0) continue;
      for (std::size_t k = 0; k < output_count; ++k)
        factors[offset * output_count + k] =
            multiplier * rows.factors[k * rows.curvatures.stride + i];
      indices[offset++] = i;
    }
  });
  return selected;
}

}  // namespace gradfit::cuda
