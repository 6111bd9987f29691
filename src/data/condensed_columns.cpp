#include "data/condensed_columns.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/rows.hpp"

namespace gradfit {
namespace {

/// Whether at least two rows store `column`.
bool is_shared(const ColumnSummary& column, const Shape& shape) {
  return column.density * static_cast<double>(shape.row_count) >
         1.5;  // An integer, up to rounding.
}

}  // namespace

bool CondensedColumns::is_cost_effective(const Shape& shape,
                                         std::span<const ColumnSummary> columns) {
  // The solver uses about as much memory per parameter as the copy does for this many entries.
  constexpr double entries_per_parameter = 30;
  const double entry_count = shape.entries_per_row * static_cast<double>(shape.row_count);
  if (!shape.is_sparse || entry_count > std::numeric_limits<std::int32_t>::max() / 2.0)
    return false;
  const std::size_t shared_count = std::ranges::count_if(
      columns, [&](const ColumnSummary& column) { return is_shared(column, shape); });
  const double saved_column_count = static_cast<double>(shape.feature_count - shared_count) -
                                    static_cast<double>(shape.row_count);
  return 4 * saved_column_count > static_cast<double>(shape.feature_count) &&
         entries_per_parameter * saved_column_count * static_cast<double>(shape.output_count) >
             entry_count;
}

CondensedColumns::CondensedColumns(const Data& data, const Shape& shape,
                                   std::span<const ColumnSummary> columns)
    : values_(value_buffer_.resize_uninitialized(count_stored_entries(data.x) + 1)),
      columns_(column_buffer_.resize_uninitialized(count_stored_entries(data.x) + 1)) {
  new_indices_.reserve(columns.size());
  for (const ColumnSummary& column : columns)
    new_indices_.push_back(is_shared(column, shape) ? column_count_++ : -1);

  RowReader reader(data.x);
  std::vector<std::int32_t> singleton_entries;
  std::int32_t size = 0;
  for (std::size_t i = 0; i < data.x.rows; ++i) {
    const Row row = get_weight(data, i) > 0 ? reader[i] : Row();
    singleton_entries.resize(row.values.size() + 1);
    std::size_t singleton_count = 0;
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      // Writes to both lists and advances one, because a branch would often be mispredicted.
      const std::int32_t new_index = columns_[size] = new_indices_[row.columns[entry]];
      values_[size] = row.values[entry];
      singleton_entries[singleton_count] = static_cast<std::int32_t>(entry);
      size += new_index >= 0 ? 1 : 0;
      singleton_count += new_index >= 0 ? 0 : 1;
    }
    double norm = 0;
    for (const std::int32_t entry : std::span(singleton_entries).first(singleton_count))
      norm = std::hypot(norm, row.values[entry]);
    if (norm > 0) {
      for (const std::int32_t entry : std::span(singleton_entries).first(singleton_count))
        singletons_.push_back({row.get_column(entry), column_count_, row.values[entry] / norm});
      values_[size] = norm;
      columns_[size++] = column_count_++;
    }
    row_starts_.push_back(size);
  }
}

Matrix CondensedColumns::get_matrix() const {
  return Matrix::csr(values_, columns_, row_starts_.data(), row_starts_.size() - 1,
                     std::max(column_count_, 1));
}

std::vector<double> CondensedColumns::expand_coefficients(
    std::span<const double> coefficients) const {
  std::vector<double> expanded(new_indices_.size());
  for (std::size_t j = 0; j < expanded.size(); ++j)
    expanded[j] = new_indices_[j] >= 0 ? coefficients[new_indices_[j]] : 0;
  // Adding 0 turns −0 into 0.
  for (const SingletonColumn& singleton : singletons_)
    expanded[singleton.column] = singleton.factor * coefficients[singleton.merged_column] + 0.0;
  return expanded;
}

}  // namespace gradfit
