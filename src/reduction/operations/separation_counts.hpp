#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/rows.hpp"
#include "loss/loss.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit {

struct Batch;

/// Tests whether the loss decreases without limit along `direction`, which it does if some rows
/// improve and none worsens. It owns its inputs, so it also serves as the proof of a separation.
struct SeparationCounts {
  /// Rows whose margins the direction does not change count for neither.
  struct Result {
    std::size_t improved_row_count = 0;  ///< Against at least one other class.
    std::size_t worsened_row_count = 0;

    void merge(const Result& other) {
      improved_row_count += other.improved_row_count;
      worsened_row_count += other.worsened_row_count;
    }
  };

  Result compute(Batch& batch) const;
  [[nodiscard]] std::size_t estimate_result_size(std::size_t /*feature_count*/) const {
    return 2 * direction.size();
  }
  /// Counts within `rows`, and sets the entries of `weights`, unless it is empty, to 0 for the
  /// improved rows.
  Result count_rows(const Data& data, RowRange rows, std::span<double> weights) const;

  LossSpec loss;
  ColumnScaling scaling;
  std::vector<double> direction;  ///< In the units of `scaling`.
};

}  // namespace gradfit
