#include "core/owned_rows.hpp"

#include <cmath>

#include "core/device_memory.hpp"
#include "core/memory.hpp"
#include "core/rows.hpp"

namespace gradfit {

void OwnedRows::append(const Data& data, const SampledRowIndices& sample) {
  const std::vector<std::size_t>& indices = sample.rows;
  feature_count = data.x.columns;
  weights.insert(weights.end(), sample.weights.begin(), sample.weights.end());
  for (const std::size_t row : indices) {
    y.push_back(data.y[row]);
    if (!data.offsets.empty()) offsets.push_back(data.offsets[row]);
  }

  if (const auto* device = std::get_if<DeviceStorage>(&data.x.storage);
      device != nullptr && !indices.empty()) {
    const std::size_t first = values.size();
    values.resize(first + indices.size() * feature_count);
    return device->memory->read_submatrix(data.x, {indices}, values.data() + first);
  }
  if (const CodedStorage* storage = find_product_storage(data.x)) {
    if (!coded_columns) coded_columns = *storage->columns;
    const std::size_t number_count = coded_columns->number_count;
    const std::size_t code_count = coded_columns->categories.size();
    if (values.empty()) reserve_large(values, indices.size() * number_count);
    if (columns.empty()) reserve_large(columns, indices.size() * code_count);
    for (const std::size_t row : indices) {
      values.append_range(
          std::span(storage->numbers + static_cast<std::ptrdiff_t>(row) * storage->numbers_stride,
                    number_count));
      columns.append_range(std::span(storage->codes + row * code_count, code_count));
    }
    return;
  }
  constexpr std::size_t prefetch_distance = 8;  // In rows; hides the memory latency.
  RowReader reader(data.x);
  const bool is_sparse = data.x.is_sparse();
  if (values.empty() && !indices.empty()) {
    values.reserve(static_cast<std::size_t>(std::ceil(compute_entries_per_row(data.x))) *
                   indices.size());
    prefer_huge_pages(values.data(), values.capacity() * sizeof(double));
  }
  if (is_sparse && row_starts.empty()) row_starts.push_back(0);
  for (std::size_t k = 0; k < indices.size(); ++k) {
    if (k + prefetch_distance < indices.size()) reader.prefetch(indices[k + prefetch_distance]);
    const Row row = reader[indices[k]];
    values.insert(values.end(), row.values.begin(), row.values.end());
    if (!is_sparse) continue;
    columns.insert(columns.end(), row.columns, row.columns + row.values.size());
    row_starts.push_back(static_cast<std::int32_t>(values.size()));
  }
}

void OwnedRows::append(const Data& data) {
  SampledRowIndices weighted_rows;
  for (std::size_t row = 0; row < data.x.rows; ++row) {
    if (!(get_weight(data, row) > 0)) continue;
    weighted_rows.rows.push_back(row);
    weighted_rows.weights.push_back(get_weight(data, row));
  }
  append(data, weighted_rows);
}

void OwnedRows::merge(const OwnedRows& other) {
  if (!other.y.empty()) append(other.get_view());
}

void OwnedRows::impute_feature(std::size_t feature, double value) {
  if (row_starts.empty()) {
    const std::size_t index = coded_columns ? coded_columns->find_number_index(feature) : feature;
    const std::size_t stride = coded_columns ? coded_columns->number_count : feature_count;
    for (std::size_t entry = index + 1; entry < values.size(); entry += stride) {
      if (values[entry] != 0) values[entry - 1] = value;
    }
    return;
  }
  // A sparse row stores every numeric column, so the entry before the missing indicator is
  // `feature`.
  for (std::size_t entry = 1; entry < columns.size(); ++entry) {
    if (static_cast<std::size_t>(columns[entry]) == feature + 1 && values[entry] != 0)
      values[entry - 1] = value;
  }
}

Data OwnedRows::get_view() const {
  if (coded_columns) {
    const CodedStorage storage{&*coded_columns, values.data(),
                               static_cast<std::ptrdiff_t>(coded_columns->number_count),
                               columns.data()};
    return {{y.size(), feature_count, storage}, y, weights, offsets};
  }
  const Matrix x = row_starts.empty() ? Matrix::row_major(values.data(), y.size(), feature_count)
                                      : Matrix::csr(values.data(), columns.data(),
                                                    row_starts.data(), y.size(), feature_count);
  return {x, y, weights, offsets};
}

}  // namespace gradfit
