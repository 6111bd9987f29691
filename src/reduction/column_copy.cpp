#include "reduction/column_copy.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "core/fail.hpp"
#include "core/padded.hpp"
#include "core/rows.hpp"

namespace gradfit {
namespace {

/// Calls `visit(rows)` in parallel on chunks of the rows of `x`.
template <class Visitor>
void for_each_row_chunk(const Matrix& x, ThreadPool& thread_pool, const Visitor& visit) {
  constexpr double cycles_per_entry = 3;
  const RowPartition chunks(x.rows,
                            cycles_per_entry * static_cast<double>(count_stored_entries(x)));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) { visit(chunks[chunk]); });
}

/// Calls `visit(index, row)` in parallel for each row of `x`, restricted to `column_map`.
template <class Visitor>
void for_each_row(const Matrix& x, const ColumnMap& column_map, ThreadPool& thread_pool,
                  const Visitor& visit) {
  for_each_row_chunk(x, thread_pool, [&](RowRange rows) {
    RowReader reader(x, &column_map);
    for (std::size_t row = rows.first; row < rows.last; ++row) visit(row, reader[row]);
  });
}

/// Writes the number of entries of each row of `x` that `column_map` selects to `counts`.
void count_selected_entries(const Matrix& x, const ColumnMap& column_map, std::int32_t* counts,
                            ThreadPool& thread_pool) {
  const auto count_in_storage = [&](const auto& storage) {
    if constexpr (requires { storage.row_starts; }) {
      // Unlike a `RowReader`, this reads no values.
      for_each_row_chunk(x, thread_pool, [&](RowRange rows) {
        for (std::size_t row = rows.first; row < rows.last; ++row)
          counts[row] = static_cast<std::int32_t>(
              std::count_if(storage.columns + storage.row_starts[row],
                            storage.columns + storage.row_starts[row + 1],
                            [&](auto column) { return column_map.new_indices[column] >= 0; }));
      });
    } else {
      for_each_row(x, column_map, thread_pool, [&](std::size_t index, Row row) {
        counts[index] = static_cast<std::int32_t>(row.values.size());
      });
    }
  };
  std::visit(count_in_storage, x.storage);
}

/// Copies `columns` of a matrix with contiguous columns to the row-major `destination`. Blocks of
/// one cache line of columns by `rows_per_block` rows use every line that they read or write.
template <class Value>
void transpose_columns(const DenseStorage<Value>& storage, std::size_t row_count,
                       std::span<const std::size_t> columns, double* destination,
                       ThreadPool& thread_pool) {
  constexpr std::size_t rows_per_block = 128;
  constexpr std::size_t values_per_line = cache_line_bytes / sizeof(Value);
  thread_pool.for_each((row_count + rows_per_block - 1) / rows_per_block, [&](std::size_t block) {
    const RowRange rows{block * rows_per_block, std::min(row_count, (block + 1) * rows_per_block)};
    const auto get_column = [&](std::size_t k) {
      return storage.values + static_cast<std::ptrdiff_t>(columns[k]) * storage.column_stride;
    };
    for (std::size_t first = 0; first < columns.size(); first += cache_line_doubles) {
      const std::size_t last = std::min(columns.size(), first + cache_line_doubles);
      for (std::size_t k = last; k < std::min(columns.size(), last + cache_line_doubles); ++k) {
        for (std::size_t row = rows.first; row < rows.last; row += values_per_line)
          prefetch(get_column(k) + row, 0);
      }
      std::array<const Value*, cache_line_doubles> sources{};
      for (std::size_t k = first; k < last; ++k) sources[k - first] = get_column(k);
      for (std::size_t row = rows.first; row < rows.last; ++row) {
        for (std::size_t k = first; k < last; ++k)
          destination[row * columns.size() + k] = sources[k - first][row];
      }
    }
  });
}

}  // namespace

const Matrix& ColumnCopy::select_columns(const Matrix& x, std::span<const std::size_t> columns,
                                         ThreadPool& thread_pool) {
  if (std::ranges::equal(columns, selected_columns_)) return copy_;
  selected_columns_.assign(columns.begin(), columns.end());
  if (const auto* device = std::get_if<DeviceStorage>(&x.storage)) {
    device_values_.reset();
    DeviceMemory::Copy copy = device->memory->copy_submatrix(x, {.column_indices = columns});
    device_values_ = std::move(copy.owner);
    return copy_ = copy.x;
  }
  if (const CodedStorage* storage = find_product_storage(x)) {
    // A copy makes each pass several times faster, but may be far larger than the stored inputs.
    constexpr std::size_t max_entries_per_number = 2;
    constexpr std::size_t negligible_entry_count = 1 << 22;  // 50 MB.
    coded_columns_ =
        std::make_shared<const CodedColumns>(storage->columns->select_features(columns));
    if (coded_columns_->entries_per_row >
        max_entries_per_number * coded_columns_->number_count + negligible_entry_count / x.rows) {
      CodedStorage view = *storage;
      view.columns = coded_columns_.get();
      return copy_ = {x.rows, columns.size(), view};
    }
  }
  x.is_sparse() ? copy_sparse(x, thread_pool) : copy_dense(x, thread_pool);
  return copy_;
}

void ColumnCopy::copy_dense(const Matrix& x, ThreadPool& thread_pool) {
  double* values = values_.resize_uninitialized(x.rows * selected_columns_.size());
  const auto copy_storage = [&](const auto& storage) {
    if constexpr (requires { storage.row_stride; }) {
      if (storage.row_stride == 1)
        return transpose_columns(storage, x.rows, selected_columns_, values, thread_pool);
    }
    for_each_row(x, ColumnMap(x, selected_columns_), thread_pool, [&](std::size_t index, Row row) {
      std::ranges::copy(row.values, values + index * selected_columns_.size());
    });
  };
  std::visit(copy_storage, x.storage);
  copy_ = Matrix::row_major(values, x.rows, selected_columns_.size());
}

void ColumnCopy::copy_sparse(const Matrix& x, ThreadPool& thread_pool) {
  const ColumnMap column_map(x, selected_columns_);
  row_starts_.assign(x.rows + 1, 0);
  count_selected_entries(x, column_map, &row_starts_[1], thread_pool);
  const std::size_t entry_count =
      std::reduce(row_starts_.begin(), row_starts_.end(), std::size_t{0});
  if (entry_count > std::numeric_limits<std::int32_t>::max()) {
    fail(
        "the columns that the L1 penalty selects have {} stored values, and the limit is {}; add a "
        "stronger penalty with @l1",
        entry_count, std::numeric_limits<std::int32_t>::max());
  }
  std::partial_sum(row_starts_.begin(), row_starts_.end(), row_starts_.begin());
  double* values = values_.resize_uninitialized(entry_count);
  std::int32_t* columns = columns_.resize_uninitialized(entry_count);
  for_each_row(x, column_map, thread_pool, [&](std::size_t index, Row row) {
    std::ranges::copy(row.values, values + row_starts_[index]);
    std::copy_n(row.columns, row.values.size(), columns + row_starts_[index]);
  });
  copy_ = Matrix::csr(values, columns, row_starts_.data(), x.rows, selected_columns_.size());
}

}  // namespace gradfit
