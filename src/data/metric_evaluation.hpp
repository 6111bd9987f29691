#pragma once

#include <cstddef>
#include <vector>

#include "data/scoring.hpp"
#include "data/selection.hpp"
#include "reduction/batch.hpp"

namespace gradfit {

/// The metrics of `predictor` on several selections, in one read of the features.
struct MetricEvaluation {
  struct Result {
    std::vector<MetricAccumulator> by_selection;

    void merge(const Result& other) {
      for (std::size_t k = 0; k < by_selection.size(); ++k)
        by_selection[k].merge(other.by_selection[k]);
    }
  };

  Result compute(Batch& batch) const {
    const std::vector<double> margins = predictor.compute_margins(batch.data, batch.thread_pool);
    Result result;
    for (const Selection& selection : selections)
      result.by_selection.push_back(
          score_rows(predictor, RowView({batch.data, batch.split_ids}, selection).data, margins,
                     !batch.index, batch.thread_pool));
    return result;
  }
  [[nodiscard]] std::size_t estimate_result_size(std::size_t feature_count) const {
    return feature_count * predictor.equations.size();
  }

  Predictor predictor;
  std::vector<Selection> selections;
};

}  // namespace gradfit
