#include "reduction/operations/column_stats.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/rows.hpp"

namespace gradfit {
namespace {

/// Returns the indices of 15 rows, evenly spaced by cumulative weight.
std::vector<std::size_t> select_evenly_spaced_rows(const Data& data, const Shape& shape) {
  // The median of this many rows is within about one standard deviation of the mean.
  constexpr std::size_t sample_size = 15;
  std::vector<std::size_t> rows;
  if (data.weights.empty()) {
    for (std::size_t k = 0; k < sample_size; ++k)
      rows.push_back((2 * k + 1) * data.x.rows / (2 * sample_size));
    return rows;
  }
  double cumulative_weight = 0;
  for (std::size_t row = 0; row < data.x.rows; ++row) {
    cumulative_weight += data.weights[row] / shape.total_weight * sample_size;
    while (rows.size() < sample_size && cumulative_weight > static_cast<double>(rows.size()) + 0.5)
      rows.push_back(row);
  }
  return rows;
}

/// Sorts `values` with a branchless odd–even transposition sort, and returns their median. For so
/// few values this is several times faster than `std::nth_element`.
double compute_median(std::span<double> values) {
  for (std::size_t round = 0; round < values.size(); ++round) {
    for (std::size_t k = round % 2; k + 1 < values.size(); k += 2) {
      const double low = std::min(values[k], values[k + 1]);
      values[k + 1] = std::max(values[k + 1], values[k]);
      values[k] = low;
    }
  }
  return values[values.size() / 2];
}

/// Returns the median of each column over a small sample of rows, or 0 if a sampled row does not
/// store the column.
std::vector<double> estimate_medians(const Data& data, const Shape& shape, std::string_view name) {
  const std::vector<std::size_t> indices = select_evenly_spaced_rows(data, shape);
  std::vector<RowReader> readers(indices.size(), RowReader(data.x));
  std::vector<Row> rows;
  for (std::size_t k = 0; k < indices.size(); ++k) {
    check_finite(data.x, {indices[k], indices[k] + 1}, name);
    rows.push_back(readers[k][indices[k]]);
  }
  std::vector<double> medians(data.x.columns);
  std::vector<std::size_t> cursors(rows.size());
  std::vector<double> values;
  for (std::size_t entry = 0; entry < rows[0].values.size(); ++entry) {
    const std::size_t column = rows[0].get_column(entry);
    values.clear();
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const Row& row = rows[k];
      std::size_t& cursor = cursors[k];
      while (cursor < row.values.size() && row.get_column(cursor) < column) ++cursor;
      if (cursor < row.values.size() && row.get_column(cursor) == column)
        values.push_back(row.values[cursor]);
    }
    if (values.size() < rows.size()) continue;
    medians[column] = compute_median(values);
  }
  return medians;
}

/// Returns the column sums about `scaling.shift`, including the implicit zeros of sparse rows.
AlignedVector<ColumnSum> sum_columns(const Batch& batch, const ColumnScaling& scaling) {
  const Shape shape = batch.shape.with_one_output();
  ColumnSums sums = batch.reduce_chunks(
      batch.backend.partition_rows(batch.data.x.rows,
                                   2 * batch.backend.get_cost_model().estimate_pass(shape),
                                   4 * static_cast<double>(shape.feature_count)),
      [&](RowRange rows) {
        return batch.backend.sum_columns(batch.stored.data, rows, scaling, batch.thread_pool);
      });
  for (std::size_t j = 0; j < sums.stored_weight.size(); ++j) {
    ColumnSum& column = sums.columns[j];
    if (scaling.shift[j] == 0 || column.stored_row_count == static_cast<double>(shape.row_count))
      continue;
    const double unstored_weight = std::max(0.0, 1 - sums.stored_weight[j]);
    const double scaled_shift = scaling.shift[j] * scaling.scale[j];
    column.sum -= unstored_weight * scaling.shift[j];
    column.sum_of_squares += unstored_weight * scaled_shift * scaled_shift;
    column.max_abs_deviation = std::max(column.max_abs_deviation, std::abs(scaling.shift[j]));
  }
  return std::move(sums.columns);
}

/// Sets `scaling.scale` for the columns whose squares would overflow or underflow. Returns whether
/// there were any.
bool rescale_extreme_columns(std::span<const ColumnSum> sums, ColumnScaling& scaling) {
  // Its square, times any weight, is within the range of a double.
  constexpr double max_safe_magnitude = 0x1p300;
  bool has_rescaled = false;
  for (std::size_t j = 0; j < scaling.get_feature_count(); ++j) {
    if (sums[j].max_abs_deviation == 0 || (sums[j].max_abs_deviation < max_safe_magnitude &&
                                           sums[j].max_abs_deviation > 1 / max_safe_magnitude))
      continue;
    scaling.scale[j] = compute_power_of_two_scale(sums[j].max_abs_deviation);
    has_rescaled = true;
  }
  return has_rescaled;
}

/// Returns the total weight of each class.
std::vector<double> sum_class_weights(const Data& data, std::size_t class_count) {
  // Independent sums avoid a dependency chain when consecutive rows have the same class.
  constexpr std::size_t accumulator_count = 4;
  std::vector<double> partial_sums(class_count * accumulator_count);
  for (std::size_t row = 0; row < data.y.size(); ++row)
    partial_sums[get_class_index(data, row) * accumulator_count + row % accumulator_count] +=
        get_weight(data, row);
  std::vector<double> totals(class_count);
  for (std::size_t index = 0; index < partial_sums.size(); ++index)
    totals[index / accumulator_count] += partial_sums[index];
  return totals;
}

/// Returns the statistics of `values`, which the back end has as `stored_values`.
ColumnSummary summarize_values(std::span<const double> values,
                               std::span<const double> stored_values, const Batch& batch) {
  if (values.empty()) return {};
  return summarize_columns(
             batch.with_features(Matrix::column_major(values.data(), values.size(), 1),
                                 Matrix::column_major(stored_values.data(), values.size(), 1)),
             "y")
      .front();
}

}  // namespace

std::vector<ColumnSummary> summarize_columns(const Batch& batch, std::string_view name) {
  const Data& data = batch.data;
  const Shape& shape = batch.shape;
  ColumnScaling scaling{estimate_medians(data, shape, name),
                        std::vector(shape.feature_count + 1, 1.0), 0, 1 / shape.total_weight};
  AlignedVector<ColumnSum> sums = sum_columns(batch, scaling);
  if (!std::ranges::all_of(sums,
                           [](const ColumnSum& column) { return std::isfinite(column.sum); })) {
    check_finite(data.x, {0, data.x.rows}, name);
    fail(
        "the range of a column exceeds the maximum of a double (1e308); express it in larger "
        "units");
  }
  if (rescale_extreme_columns(sums, scaling)) sums = sum_columns(batch, scaling);

  std::vector<ColumnSummary> columns;
  resize_large(columns, shape.feature_count);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const double offset = sums[j].sum * scaling.scale[j];
    const double variance = std::max(0.0, sums[j].sum_of_squares - offset * offset);
    columns[j] = {
        scaling.shift[j] + sums[j].sum, std::sqrt(variance) / scaling.scale[j], scaling.shift[j],
        sums[j].max_abs_deviation,
        shape.is_sparse ? sums[j].stored_row_count / static_cast<double>(shape.row_count) : 1};
  }
  return columns;
}

ColumnSummary summarize_target(const Batch& batch) {
  return summarize_values(batch.data.y, batch.stored.data.y, batch);
}

ColumnStats::Result ColumnStats::compute(Batch& batch) const {
  Result result{batch.shape};
  if (includes_target) {
    result.target = summarize_target(batch);
    result.offset = summarize_values(batch.data.offsets, batch.stored.data.offsets, batch);
  }
  if (includes_features) result.features = summarize_columns(batch, "X");
  if (includes_classes)
    result.class_weights =
        sum_class_weights(batch.data, std::max<std::size_t>(2, batch.shape.output_count));
  return result;
}

void ColumnStats::Result::merge(const Result& other) {
  if (shape.is_sparse != other.shape.is_sparse)
    fail("some partitions are sparse and some dense; give them all the same storage");
  const double weight = shape.total_weight;
  target.merge(weight, other.target, other.shape.total_weight);
  offset.merge(weight, other.offset, other.shape.total_weight);
  for (std::size_t j = 0; j < features.size(); ++j)
    features[j].merge(weight, other.features[j], other.shape.total_weight);
  add_elementwise(class_weights, other.class_weights);
  shape.row_count += other.shape.row_count;
  shape.total_weight += other.shape.total_weight;
  shape.entries_per_row =
      std::lerp(shape.entries_per_row, other.shape.entries_per_row,
                static_cast<double>(other.shape.row_count) / static_cast<double>(shape.row_count));
}

}  // namespace gradfit
