#include "solver/first_order/running_columns.hpp"

#include <algorithm>
#include <cmath>

namespace gradfit::solver {

void add_batch(Checkpoint& checkpoint, std::span<const ColumnSummary> features,
               const ColumnSummary& target, const Shape& shape) {
  const std::size_t size = features.size() + 1;
  checkpoint.mean.resize(size);
  checkpoint.deviation.resize(size);
  checkpoint.low.resize(size, HUGE_VAL);
  checkpoint.high.resize(size, -HUGE_VAL);
  checkpoint.rows += static_cast<std::int64_t>(shape.row_count);
  checkpoint.weight += shape.total_weight;
  const double weight_fraction = shape.total_weight / checkpoint.weight;
  const double sqrt_new_fraction = std::sqrt(weight_fraction);
  const double sqrt_old_fraction = std::sqrt(1 - weight_fraction);
  for (std::size_t j = 0; j < size; ++j) {
    const ColumnSummary& batch = j < features.size() ? features[j] : target;
    if (batch.max_abs_deviation == 0 && batch.approximate_median == 0 && checkpoint.low[j] == 0 &&
        checkpoint.high[j] == 0)
      continue;  // Still all zero, like most hashed columns.
    const double mean_difference = batch.mean - checkpoint.mean[j];
    checkpoint.mean[j] += weight_fraction * mean_difference;
    checkpoint.deviation[j] = std::hypot(sqrt_old_fraction * checkpoint.deviation[j],
                                         sqrt_new_fraction * batch.standard_deviation,
                                         sqrt_old_fraction * sqrt_new_fraction * mean_difference);
    checkpoint.low[j] =
        std::min(checkpoint.low[j], batch.approximate_median - batch.max_abs_deviation);
    checkpoint.high[j] =
        std::max(checkpoint.high[j], batch.approximate_median + batch.max_abs_deviation);
  }
}

std::vector<ColumnSummary> get_running_summaries(const Checkpoint& checkpoint, bool is_sparse) {
  std::vector<ColumnSummary> columns(checkpoint.mean.size());
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const double mean = checkpoint.mean[j];
    columns[j] = {mean, checkpoint.deviation[j], mean,
                  std::max(checkpoint.high[j] - mean, mean - checkpoint.low[j]),
                  is_sparse ? 0.0 : 1.0};
  }
  return columns;
}

}  // namespace gradfit::solver
