#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/padded.hpp"
#include "core/rows.hpp"

namespace gradfit {

/// Copies of scaled rows z, each with its intercept entry and multiplied by √c.
struct ScaledRows {
  AlignedVector<double> values;
  std::vector<std::int32_t> columns;  ///< Empty if the rows are dense.
  std::vector<std::size_t> starts{0};
  std::vector<double> leverage_estimates;  ///< Of each row, if they were selected by it.
  double total_leverage = 0;               ///< Of all rows, selected or not.
  std::size_t max_row_count = 0;

  /// Returns the fraction of `total_leverage` that these rows hold.
  [[nodiscard]] double compute_leverage_fraction() const;
  /// Keeps the `max_row_count` rows of largest leverage among these and `other`.
  void merge(const ScaledRows& other);

  [[nodiscard]] std::size_t size() const { return starts.size() - 1; }
  Row operator[](std::size_t row) const {
    return {std::span(values).subspan(starts[row], starts[row + 1] - starts[row]),
            columns.empty() ? nullptr : columns.data() + starts[row]};
  }
};

}  // namespace gradfit
