#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/expanded_rows.hpp"
#include "core/thread_pool.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// A half-open range of row indices.
struct RowRange {
  std::size_t first = 0;
  std::size_t last = 0;  ///< One past the end.

  [[nodiscard]] std::size_t size() const { return last - first; }
};

/// A partition of rows into nearly equal chunks. It depends only on the amount of work, never on
/// the number of threads.
class RowPartition {
 public:
  /// `cycles` is the estimated cost of all rows. `result_size` is the number of values that each
  /// chunk returns.
  RowPartition(std::size_t row_count, double cycles, double result_size = 0);

  [[nodiscard]] std::size_t get_chunk_count() const { return chunk_count_; }
  RowRange operator[](std::size_t chunk) const;

 private:
  std::size_t row_count_;
  std::size_t chunk_count_ = 1;
};

/// The stored values of one row.
struct Row {
  std::span<const double> values;
  const std::int32_t* columns = nullptr;  ///< Null for a dense row.

  /// Returns the column index of `values[entry]`.
  [[nodiscard]] std::size_t get_column(std::size_t entry) const {
    return columns != nullptr ? static_cast<std::size_t>(columns[entry]) : entry;
  }
};

/// A subset of a matrix's columns, renumbered from 0.
class ColumnMap {
 public:
  /// `columns` must be in ascending order and must outlive this object.
  ColumnMap(const Matrix& x, std::span<const std::size_t> columns);

  /// Returns the mean number of selected entries per row. For a sparse `x` it samples 64 rows.
  [[nodiscard]] double estimate_entries_per_row(const Matrix& x) const;

  std::span<const std::size_t> columns;
  std::vector<std::int32_t> new_indices;  ///< If sparse, each column's new index or −1.
};

/// Reads single rows of any storage format as doubles, for code that does not need a kernel per
/// format. With `column_map`, it returns only the selected columns.
class RowReader {
 public:
  explicit RowReader(const Matrix& x, const ColumnMap* column_map = nullptr)
      : x_(x), column_map_(column_map) {}

  /// The result is valid until the next call.
  Row operator[](std::size_t row);
  void prefetch(std::size_t row) const;

 private:
  template <class Value>
  Row read(const DenseStorage<Value>& storage, std::size_t row);
  template <class Value, class Index>
  Row read(const CsrStorage<Value, Index>& storage, std::size_t row);
  Row read(const CodedStorage& storage, std::size_t row);
  Row read(const DeviceStorage& storage, std::size_t row);
  Row read_products(const CodedStorage& storage, std::size_t row);
  /// Returns the entries of a sparse row that `column_map_` selects.
  template <class Value, class Index>
  Row select_entries(std::span<const Value> values, const Index* columns);
  /// Moves `buffered_rows_` to start at `row`, unless it contains `row`. Returns whether it moved.
  /// Its size doubles, up to `max_count`, if `row` is less than `max_gap` after its end.
  bool advance_buffer(std::size_t row, std::size_t max_count, std::size_t max_gap);

  Matrix x_;
  const ColumnMap* column_map_;
  std::vector<double> values_;
  std::vector<std::int32_t> columns_;
  std::optional<ExpandedRows> expanded_rows_;
  bool selects_numeric_features_ = false;  ///< If so, `expanded_rows_` applies `column_map_`.
  RowRange buffered_rows_;  ///< Those in `expanded_rows_` or, from a `DeviceStorage`, in `values_`.
};

inline double get_weight(const Data& data, std::size_t row) {
  return data.weights.empty() ? 1.0 : data.weights[row];
}

inline double get_offset(const Data& data, std::size_t row) {
  return data.offsets.empty() ? 0.0 : data.offsets[row];
}

/// Returns a view of the range `rows` of `data`.
Data slice_rows(const Data& data, RowRange rows);

/// Returns the target of `row`, which must be a class index.
inline std::size_t get_class_index(const Data& data, std::size_t row) {
  return static_cast<std::size_t>(static_cast<int>(data.y[row]));
}

std::size_t count_stored_entries(const Matrix& x);

inline double compute_entries_per_row(const Matrix& x) {
  return static_cast<double>(count_stored_entries(x)) / static_cast<double>(x.rows);
}

/// Throws `Error` unless the sparse indices of `x` are in range and strictly ascending, which the
/// kernels assume.
void check_structure(const Matrix& x, ThreadPool& thread_pool);

/// Throws `Error` at the first value in `rows` that is NaN or infinite. The message calls the
/// matrix `name`.
void check_finite(const Matrix& x, RowRange rows, std::string_view name = "X");

}  // namespace gradfit
