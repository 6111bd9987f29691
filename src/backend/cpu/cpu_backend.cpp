#include "backend/cpu/cpu_backend.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cpu/tiles.hpp"
#include "linalg/cholesky.hpp"

namespace gradfit::backend {

RowPartition CpuBackend::partition_rows(std::size_t row_count, double cycles,
                                        double result_size) const {
  // With a large result, more chunks than this cost more than their better load balance saves.
  constexpr std::size_t sufficient_chunk_count = 16;
  RowPartition chunks(row_count, cycles, result_size);
  for (const double result_factor : {2, 4, 8, 16}) {
    if (chunks.get_chunk_count() <= sufficient_chunk_count) break;
    chunks = {row_count, cycles, result_factor * result_size};
  }
  return chunks;
}

BackendArray CpuBackend::upload(PaddedVector values) const {
  const auto owner = std::make_shared<PaddedVector>(std::move(values));
  return {owner->data(), owner->size(), owner};
}

PaddedVector CpuBackend::download(BackendArray array) const {
  return std::move(*static_cast<PaddedVector*>(array.owner.get()));
}

void CpuBackend::copy(const double* source, std::size_t count, double* destination) const {
  source != nullptr ? std::copy_n(source, count, destination)
                    : std::fill_n(destination, count, 0.0);
}

std::unique_ptr<TileKernels> CpuBackend::make_tile_kernels(const Matrix& x,
                                                           std::span<const double> shift,
                                                           std::size_t output_count,
                                                           bool allows_single_precision) const {
  // With fewer outputs, copying a tile costs more than the faster products save.
  const std::size_t min_packed_output_count = allows_single_precision ? 6 : 10;
  constexpr std::size_t max_packed_column_count = 8192;  // The copies of a wider tile exceed L3.
  if (!x.is_sparse() && x.columns > 0 && x.columns <= max_packed_column_count &&
      output_count >= min_packed_output_count)
    return make_packed_tiles(x, shift, output_count, allows_single_precision);
  return make_tiles(x, shift, output_count);
}

void CpuBackend::add_dot_product(const double* left, const double* right, RowLayout layout,
                                 double& sum) const {
  for (std::size_t k = 0; k < layout.output_count; ++k)
    sum += linalg::dot(left + k * layout.stride, right + k * layout.stride, layout.row_count);
}

void CpuBackend::update_margin_change(RowRange tile, const double* margins,
                                      const double* intercepts, const RowDerivatives& rows,
                                      MarginChange& max_change) const {
  const double* curvatures = rows.get_row_curvatures().values;
  auto [of_weighted_rows, of_curved_rows] = max_change;
  const double initial_min =
      rows.output_count > 1 ? HUGE_VAL : 0;  // A single margin is compared with 0.
  for (std::size_t i = 0; i < tile.size(); ++i) {
    std::pair range{initial_min, -initial_min};
    std::pair curved_range = range;
    for (std::size_t k = 0; k < rows.output_count; ++k) {
      const double change = margins[k * rows.stride + i] + intercepts[k];
      range = {std::min(range.first, change), std::max(range.second, change)};
      if (curvatures[k * rows.stride + i] > 0)
        curved_range = {std::min(curved_range.first, change),
                        std::max(curved_range.second, change)};
    }
    if (get_weight(rows.data, tile.first + i) > 0)
      of_weighted_rows = std::max(of_weighted_rows, range.second - range.first);
    of_curved_rows = std::max(of_curved_rows, curved_range.second - curved_range.first);
  }
  max_change = {of_weighted_rows, of_curved_rows};
}

}  // namespace gradfit::backend

const gradfit::Backend& gradfit::get_cpu_backend() {
  static const backend::CpuBackend instance;
  return instance;
}
