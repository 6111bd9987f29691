#include <algorithm>
#include <cmath>

#include "backend/cpu/coded_tiles.hpp"
#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/tiles.hpp"
#include "core/coded_columns.hpp"

namespace gradfit::backend {
namespace {

ColumnSums sum_dense_columns(const Data& data, RowRange rows, const ColumnScaling& scaling,
                             const ThreadPool& thread_pool) {
  const std::unique_ptr<DenseTiles> tiles = make_dense_tiles(data.x, scaling.shift, 1);
  const PaddedVector scale(scaling.scale);
  PaddedVector weights(tiles->get_rows_per_tile());
  PaddedVector sum(scaling.get_feature_count());
  PaddedVector squares(scaling.get_feature_count());
  PaddedVector max_abs(scaling.get_feature_count());
  for_each_tile(*tiles, rows, &thread_pool, [&](RowRange tile) {
    const bool is_partial = tile.size() < tiles->get_rows_per_tile();
    if (is_partial) weights.set_zero();
    const bool can_reuse_weights = data.weights.empty() && tile.first > rows.first && !is_partial;
    for (std::size_t i = 0; i < tile.size() && !can_reuse_weights; ++i) {
      weights[i] = get_weight(data, tile.first + i) * scaling.weight_scale;
    }
    tiles->add_rows(weights.data(), sum.data());
    tiles->add_squares(weights.data(), scale.data(), squares.data());
    tiles->update_max_abs(weights.data(), max_abs.data());
  });
  ColumnSums sums{AlignedVector<ColumnSum>(scaling.get_feature_count())};
  for (std::size_t j = 0; j < scaling.get_feature_count(); ++j)
    sums.columns[j] = {sum[j], squares[j], max_abs[j]};
  return sums;
}

ColumnSums sum_sparse_columns(const Data& data, RowRange rows, const ColumnScaling& scaling,
                              const ThreadPool& thread_pool) {
  constexpr std::size_t rows_per_check = 4096;  // About a millisecond.
  // Looking up a shift and a scale would triple the cache misses, and they are rarely needed.
  const bool is_shifted = !scaling.get_shifts_or_empty().empty();
  const bool is_scaled =
      std::ranges::any_of(scaling.scale, [](double scale) { return scale != 1; });
  ColumnSums sums{AlignedVector<ColumnSum>(scaling.get_feature_count())};
  sums.stored_weight.resize(is_shifted ? scaling.get_feature_count() : 0);
  ColumnSum* const columns = sums.columns.data();
  RowReader reader(data.x);
  for (std::size_t index = rows.first; index < rows.last; ++index) {
    if (index % rows_per_check == 0) thread_pool.check_interrupt();
    const double weight_mask = get_weight(data, index) > 0 ? 1 : 0;
    const double weight = get_weight(data, index) * scaling.weight_scale;
    const Row row = reader[index];
    const std::size_t entry_count = row.values.size();
    // The sums do not fit in cache, so prefetch the row's columns to overlap the misses.
    for (std::size_t entry = 0; entry < entry_count; ++entry)
      __builtin_prefetch(columns + row.columns[entry]);
    for (std::size_t entry = 0; entry < entry_count; ++entry) {
      const std::size_t j = row.columns[entry];
      double x = row.values[entry];
      if (is_shifted && scaling.shift[j] != 0) {
        x -= scaling.shift[j];
        sums.stored_weight[j] += weight;
      }
      const double z = is_scaled ? x * scaling.scale[j] : x;
      const ColumnSum previous = columns[j];
      // Rows of weight 0 are also summed, so that a NaN propagates.
      columns[j] = {previous.sum + weight * x, previous.sum_of_squares + weight * z * z,
                    std::max(previous.max_abs_deviation, weight_mask * std::abs(x)),
                    previous.stored_row_count + weight_mask};
    }
  }
  return sums;
}

}  // namespace

ColumnSums CpuBackend::sum_columns(const Data& data, RowRange rows, const ColumnScaling& scaling,
                                   const ThreadPool& thread_pool) const {
  if (const auto* storage = std::get_if<CodedStorage>(&data.x.storage);
      storage != nullptr && storage->columns->has_dense_numbers())
    return sum_coded_columns(*this, data, rows, scaling, thread_pool);
  return (data.x.is_sparse() ? sum_sparse_columns : sum_dense_columns)(data, rows, scaling,
                                                                       thread_pool);
}

}  // namespace gradfit::backend
