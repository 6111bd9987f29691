#pragma once

#include "reduction/batch.hpp"

namespace gradfit {

/// The log-likelihood of the model that fits every row exactly, or NaN if `loss` has no
/// distribution.
struct SaturatedLogLikelihood {
  using Result = ScalarSum;

  Result compute(Batch& batch) const {
    return batch.reduce_chunks([&](RowRange rows) {
      return loss::visit_family(loss, [&](auto family) {
        Result sum;
        for (std::size_t row = rows.first; row < rows.last; ++row) {
          if (const double weight = get_weight(batch.data, row); weight > 0)
            sum.value +=
                family.compute_saturated_log_likelihood(batch.data.y[row], weight, dispersion);
        }
        return sum;
      });
    });
  }
  static std::size_t estimate_result_size(std::size_t feature_count) {
    return 2 * (feature_count + 1);
  }

  LossSpec loss;
  double dispersion = 1;
};

}  // namespace gradfit
