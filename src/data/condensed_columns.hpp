#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/memory.hpp"
#include "gradfit/data.hpp"
#include "reduction/shape.hpp"

namespace gradfit {

/// A copy of sparse rows with fewer columns and the same optimum under a uniform L2 penalty. Empty
/// columns are removed. The coefficients of singleton columns (stored by only one row, like most
/// words of a text corpus) are proportional to their values, so each row's singletons are merged
/// into one column that holds their Euclidean norm.
class CondensedColumns {
 public:
  /// Whether shorter parameter vectors would save the solver more than the copy costs.
  static bool is_cost_effective(const Shape& shape, std::span<const ColumnSummary> columns);

  CondensedColumns(const Data& data, const Shape& shape, std::span<const ColumnSummary> columns);

  [[nodiscard]] Matrix get_matrix() const;
  /// Converts `coefficients` of the condensed columns to those of the original columns.
  [[nodiscard]] std::vector<double> expand_coefficients(std::span<const double> coefficients) const;

 private:
  /// The coefficient of the original `column` is `factor` times that of `merged_column`.
  struct SingletonColumn {
    std::size_t column = 0;
    std::int32_t merged_column = 0;
    double factor = 0;
  };

  std::vector<std::int32_t> new_indices_;  ///< −1 for empty and singleton columns.
  std::vector<SingletonColumn> singletons_;
  std::int32_t column_count_ = 0;
  UninitializedBuffer<double> value_buffer_;
  UninitializedBuffer<std::int32_t> column_buffer_;
  double* values_ = nullptr;
  std::int32_t* columns_ = nullptr;
  std::vector<std::int32_t> row_starts_{0};
};

}  // namespace gradfit
