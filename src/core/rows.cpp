#include "core/rows.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/coded_columns.hpp"
#include "core/device_memory.hpp"
#include "core/fail.hpp"
#include "core/padded.hpp"

namespace gradfit {
namespace {

template <class Value>
void prefetch_values(const Value* values, std::size_t count) {
  constexpr std::size_t max_bytes = 1024;  // The hardware prefetcher takes over after this.
  const auto* bytes = reinterpret_cast<const char*>(values);
  const std::size_t size = std::min(count * sizeof(Value), max_bytes);
  for (std::size_t offset = 0; offset < size; offset += cache_line_bytes) {
    __builtin_prefetch(bytes + offset);
  }
  if (size > 0) __builtin_prefetch(bytes + size - 1);
  // Without the fence, GCC removes a call that only prefetches.
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

/// Throws `Error` unless `rows` have valid row starts and strictly ascending column indices.
template <class Value, class Index>
void check_indices(const CsrStorage<Value, Index>& csr, const Matrix& x, RowRange rows) {
  for (std::size_t row = rows.first; row < rows.last; ++row) {
    const Index first = csr.row_starts[row];
    const Index last = csr.row_starts[row + 1];
    if (first < 0 || last < first || last > csr.row_starts[x.rows]) {
      fail("the sparse matrix's row starts are out of order at row index {}; rebuild it", row);
    }
    if (first == last) continue;
    int is_unsorted = 0;
    for (Index entry = first + 1; entry < last; ++entry) {
      is_unsorted |= static_cast<int>(csr.columns[entry] <= csr.columns[entry - 1]);
    }
    if (is_unsorted != 0 || csr.columns[first] < 0 ||
        static_cast<std::size_t>(csr.columns[last - 1]) >= x.columns) {
      fail(
          "row index {} of the sparse matrix needs strictly ascending column indices in [0, {}); "
          "sort them and sum duplicates",
          row, x.columns);
    }
  }
}

}  // namespace

RowPartition::RowPartition(std::size_t row_count, double cycles, double result_size)
    : row_count_(row_count) {
  // About 40 µs. Waking a thread for less work costs more than it saves.
  constexpr double min_chunk_cycles = 1 << 17;
  // Tens of milliseconds, which bounds the interrupt latency.
  constexpr double max_chunk_cycles = 1 << 26;
  // Enough chunks to balance the load across the cores that share a memory bus.
  constexpr double target_chunk_count = 128;
  // Keeps the cost of zeroing and merging results a small fraction of a chunk's cost.
  constexpr double cycles_per_result_value = 16;
  const double chunk_cycles =
      std::max(std::clamp(cycles / target_chunk_count, min_chunk_cycles, max_chunk_cycles),
               cycles_per_result_value * result_size);
  // A power of two divides evenly among common core counts.
  chunk_count_ = std::bit_floor(std::max<std::size_t>(
      1, std::min(row_count, static_cast<std::size_t>(cycles / chunk_cycles))));
}

RowRange RowPartition::operator[](std::size_t chunk) const {
  // A multiple of the SIMD width, so that only the last tile is partial.
  constexpr std::size_t alignment = 16;
  const auto get_boundary = [&](std::size_t index) {
    return index == chunk_count_ ? row_count_
                                 : row_count_ * index / chunk_count_ / alignment * alignment;
  };
  return {get_boundary(chunk), get_boundary(chunk + 1)};
}

ColumnMap::ColumnMap(const Matrix& x, std::span<const std::size_t> columns)
    : columns(columns), new_indices(x.is_sparse() ? x.columns : 0, -1) {
  for (std::size_t k = 0; k < columns.size() && x.is_sparse(); ++k)
    new_indices[columns[k]] = static_cast<std::int32_t>(k);
}

double ColumnMap::estimate_entries_per_row(const Matrix& x) const {
  if (!x.is_sparse()) return static_cast<double>(columns.size());
  const std::size_t sample_size = std::min<std::size_t>(x.rows, 64);
  RowReader reader(x, this);
  std::size_t entries = 0;
  for (std::size_t k = 0; k < sample_size; ++k)
    entries += reader[k * x.rows / sample_size].values.size();
  return static_cast<double>(entries) / static_cast<double>(sample_size);
}

template <class Value>
Row RowReader::read(const DenseStorage<Value>& storage, std::size_t row) {
  const Value* first = storage.values + static_cast<std::ptrdiff_t>(row) * storage.row_stride;
  if (column_map_ != nullptr) {
    values_.resize(column_map_->columns.size());
    for (std::size_t k = 0; k < values_.size(); ++k)
      values_[k] =
          first[static_cast<std::ptrdiff_t>(column_map_->columns[k]) * storage.column_stride];
    return {values_};
  }
  if constexpr (std::is_same_v<Value, double>) {
    if (storage.column_stride == 1) return {{first, x_.columns}};
  }
  values_.resize(x_.columns);
  if (storage.column_stride == 1) {
    std::copy_n(first, x_.columns, values_.begin());
  } else {
    for (std::size_t column = 0; column < x_.columns; ++column) {
      values_[column] = first[static_cast<std::ptrdiff_t>(column) * storage.column_stride];
    }
  }
  return {values_};
}

template <class Value, class Index>
Row RowReader::select_entries(std::span<const Value> values, const Index* columns) {
  values_.resize(std::max(values_.size(), values.size()));
  columns_.resize(values_.size());
  std::size_t kept_count = 0;
  for (std::size_t entry = 0; entry < values.size(); ++entry) {  // A branch here would mispredict.
    const std::int32_t new_index = column_map_->new_indices[columns[entry]];
    values_[kept_count] = values[entry];
    columns_[kept_count] = new_index;
    kept_count += new_index >= 0 ? 1 : 0;
  }
  return {{values_.data(), kept_count}, columns_.data()};
}

bool RowReader::advance_buffer(std::size_t row, std::size_t max_count, std::size_t max_gap) {
  RowRange& rows = buffered_rows_;
  if (row >= rows.first && row < rows.last) return false;
  const bool is_sequential = rows.size() > 0 && row >= rows.last && row < rows.last + max_gap;
  rows = {row, std::min(x_.rows, row + (is_sequential ? std::min(2 * rows.size(), max_count) : 1))};
  return true;
}

template <class Value, class Index>
Row RowReader::read(const CsrStorage<Value, Index>& storage, std::size_t row) {
  const Index first = storage.row_starts[row];
  const Index last = storage.row_starts[row + 1];
  if (column_map_ != nullptr)
    return select_entries(std::span(storage.values + first, storage.values + last),
                          storage.columns + first);
  Row result;
  if constexpr (std::is_same_v<Value, double>) {
    result.values = {storage.values + first, storage.values + last};
  } else {
    values_.assign(storage.values + first, storage.values + last);
    result.values = values_;
  }
  if constexpr (std::is_same_v<Index, std::int32_t>) {
    result.columns = storage.columns + first;
  } else {
    columns_.assign(storage.columns + first, storage.columns + last);
    result.columns = columns_.data();
  }
  return result;
}

Row RowReader::read_products(const CodedStorage& storage, std::size_t row) {
  if (!expanded_rows_) {
    selects_numeric_features_ =
        column_map_ != nullptr && storage.columns->new_indices.empty() &&
        std::ranges::equal(column_map_->columns, storage.columns->numeric_features);
    expanded_rows_.emplace(storage,
                           selects_numeric_features_ ? FeatureScope::numeric : FeatureScope::all);
  }
  ExpandedRows& expanded = expanded_rows_.value();
  // Consecutive rows share the overhead of each term. With longer gaps, too many would be unused.
  constexpr std::size_t max_gap = 2;
  constexpr std::size_t max_row_count = 16;
  if (advance_buffer(row, max_row_count, max_gap)) expanded.load_rows(row, buffered_rows_.size());
  const std::size_t index = row - buffered_rows_.first;
  const Row result{expanded.get_values(index), expanded.get_columns(index)};
  if (column_map_ == nullptr || selects_numeric_features_) return result;
  return select_entries(result.values, result.columns);
}

Row RowReader::read(const CodedStorage& storage, std::size_t row) {
  const CodedColumns& columns = *storage.columns;
  if (!columns.products.empty()) return read_products(storage, row);
  const double* numbers =
      storage.numbers + static_cast<std::ptrdiff_t>(row) * storage.numbers_stride;
  const std::int32_t* codes = storage.codes + row * columns.categories.size();
  values_.resize(columns.entries_per_row);
  columns_.resize(values_.size());
  std::size_t kept_count = 0;
  for (const std::int32_t entry : columns.entry_order) {
    const std::int32_t code =
        entry < 0 ? codes[~entry] : static_cast<std::int32_t>(columns.numeric_features[entry]);
    const std::int32_t column = code < 0 ? ~code : code;
    values_[kept_count] = entry >= 0 ? numbers[entry] : code < 0 ? 0 : 1;
    columns_[kept_count] = column_map_ != nullptr ? column_map_->new_indices[column] : column;
    kept_count += columns_[kept_count] >= 0 ? 1 : 0;
  }
  return {{values_.data(), kept_count}, columns_.data()};
}

Row RowReader::read(const DeviceStorage& storage, std::size_t row) {
  constexpr std::size_t max_value_count = 1 << 18;  // Copying these hides the latency of a copy.
  const auto columns =
      column_map_ != nullptr ? column_map_->columns : std::span<const std::size_t>();
  const std::size_t width = column_map_ != nullptr ? columns.size() : x_.columns;
  if (width == 0) return {};
  const RowRange& rows = buffered_rows_;
  if (advance_buffer(row, 1 + max_value_count / width, 2 * rows.size())) {
    values_.resize(rows.size() * width);
    storage.memory->read_submatrix(slice_rows({x_, {}}, rows).x, {.column_indices = columns},
                                   values_.data());
  }
  return {std::span(values_).subspan((row - rows.first) * width, width)};
}

Row RowReader::operator[](std::size_t row) {
  return std::visit([&](const auto& storage) { return read(storage, row); }, x_.storage);
}

void RowReader::prefetch(std::size_t row) const {
  const auto prefetch_storage = [&](const auto& storage) {
    if constexpr (requires { storage.row_starts; }) {
      const auto first = storage.row_starts[row];
      const auto count = static_cast<std::size_t>(storage.row_starts[row + 1] - first);
      prefetch_values(storage.values + first, count);
      prefetch_values(storage.columns + first, count);
    } else if constexpr (requires { storage.codes; }) {
      const std::size_t code_count = storage.columns->categories.size();
      prefetch_values(storage.numbers + static_cast<std::ptrdiff_t>(row) * storage.numbers_stride,
                      storage.columns->number_count);
      prefetch_values(storage.codes + row * code_count, code_count);
    } else if constexpr (requires { storage.row_stride; }) {
      if (storage.column_stride == 1)
        prefetch_values(storage.values + static_cast<std::ptrdiff_t>(row) * storage.row_stride,
                        x_.columns);
    }
  };
  std::visit(prefetch_storage, x_.storage);
}

Data slice_rows(const Data& data, RowRange rows) {
  const auto slice_array = [&](std::span<const double> all) {
    return all.empty() ? all : all.subspan(rows.first, rows.size());
  };
  Data result{data.x, slice_array(data.y), slice_array(data.weights), slice_array(data.offsets)};
  result.x.rows = rows.size();
  const auto advance_storage = [&](this const auto& self, auto& storage) -> void {
    if constexpr (requires { storage.row_starts; }) {
      storage.row_starts += rows.first;
    } else if constexpr (requires { storage.codes; }) {
      storage.numbers += static_cast<std::ptrdiff_t>(rows.first) * storage.numbers_stride;
      storage.codes += rows.first * storage.columns->categories.size();
    } else if constexpr (requires { storage.array; }) {
      std::visit(self, storage.array);
    } else {
      storage.values += static_cast<std::ptrdiff_t>(rows.first) * storage.row_stride;
    }
  };
  std::visit(advance_storage, result.x.storage);
  return result;
}

std::size_t count_stored_entries(const Matrix& x) {
  const auto count_entries = [&](const auto& storage) -> std::size_t {
    if constexpr (requires { storage.row_starts; }) {
      return x.rows == 0 ? 0 : storage.row_starts[x.rows] - storage.row_starts[0];
    } else if constexpr (requires { storage.codes; }) {
      return x.rows * storage.columns->entries_per_row;
    } else {
      return x.rows * x.columns;
    }
  };
  return std::visit(count_entries, x.storage);
}

void check_structure(const Matrix& x, ThreadPool& thread_pool) {
  constexpr std::size_t max_column_count = std::numeric_limits<std::int32_t>::max();
  if (x.columns > max_column_count) {
    fail("the matrix has {} columns, and the limit is {}; drop the empty ones", x.columns,
         max_column_count);
  }
  const auto check_storage = [&](const auto& storage) {
    if constexpr (requires { storage.row_starts; }) {
      const RowPartition chunks(x.rows, static_cast<double>(count_stored_entries(x)));
      thread_pool.for_each(chunks.get_chunk_count(),
                           [&](std::size_t chunk) { check_indices(storage, x, chunks[chunk]); });
    }
  };
  std::visit(check_storage, x.storage);
}

void check_finite(const Matrix& x, RowRange rows, std::string_view name) {
  RowReader reader(x);
  for (std::size_t index = rows.first; index < rows.last; ++index) {
    const Row row = reader[index];
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const double value = row.values[entry];
      if (!std::isfinite(value)) {
        fail("{}[{}, {}] is {}; replace it with a finite number or drop the row", name, index,
             row.get_column(entry), std::isnan(value) ? "NaN" : "infinity");
      }
    }
  }
}

}  // namespace gradfit
