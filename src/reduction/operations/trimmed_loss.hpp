#pragma once

#include "reduction/batch.hpp"

namespace gradfit {

/// The loss Σ w ℓ of a single output, in which a row whose loss is far above `outlier_loss` counts
/// with that value instead.
struct TrimmedLoss {
  using Result = ScalarSum;

  Result compute(Batch& batch) const {
    return batch.reduce_chunks([&](RowRange rows) { return sum_rows(batch.data, rows); });
  }
  [[nodiscard]] std::size_t estimate_result_size(std::size_t /*feature_count*/) const {
    return 2 * point.scaling->get_parameter_count();
  }

  [[nodiscard]] Result sum_rows(const Data& data, RowRange rows) const {
    // No row of a usable model comes near this multiple, so ordinary sums are unaffected.
    constexpr double outlier_factor = 10;
    const ColumnScaling& scaling = *point.scaling;
    RowReader reader(data.x);
    Result sum;
    for (std::size_t index = rows.first; index < rows.last; ++index) {
      const double weight = get_weight(data, index);
      if (weight == 0) continue;
      const Row row = reader[index];
      double margin = point.theta.back() * scaling.scale.back() + get_offset(data, index);
      for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
        const std::size_t j = row.get_column(entry);
        margin += (row.values[entry] - scaling.shift[j]) *
                  (point.theta[j] * scaling.scale[j] + scaling.get_fixed_coefficient(j));
      }
      const double value =
          loss::compute_derivatives(point.loss, data.y[index] - scaling.target_shift, margin).value;
      sum.value += weight * scaling.weight_scale *
                   (value <= outlier_factor * outlier_loss ? value : outlier_loss);
    }
    return sum;
  }

  EvaluationPoint point;
  double outlier_loss = 0;
};

}  // namespace gradfit
