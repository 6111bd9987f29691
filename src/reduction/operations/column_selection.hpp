#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "reduction/resident_dataset.hpp"

namespace gradfit {

/// A dataset of the same rows and a subset of the features. Resident rows only.
struct ColumnSelection {
  struct Result {
    /// Views the batch's `column_copy`, so it is valid until a reduction selects other features.
    std::shared_ptr<Dataset> dataset;

    void merge(const Result& /*other*/) {}  // Resident rows are one batch.
  };

  Result compute(Batch& batch) const {
    Data data = batch.data;
    data.x = batch.column_copy.select_columns(data.x, feature_indices, batch.thread_pool);
    return {std::make_shared<ResidentDataset>(data, batch.backend, batch.thread_pool,
                                              batch.shape.output_count)};
  }

  std::span<const std::size_t> feature_indices;  ///< In ascending order, and not empty.
};

}  // namespace gradfit
