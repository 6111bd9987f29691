#pragma once

#include <algorithm>

#include "reduction/batch.hpp"

namespace gradfit {

/// max w‖z‖² over the rows, which limits the stable rate of stochastic gradient descent.
struct MaxRowNorm {
  struct Result {
    double squared_norm = 0;

    void merge(const Result& other) { squared_norm = std::max(squared_norm, other.squared_norm); }
  };

  Result compute(Batch& batch) const {
    const Backend& backend = batch.backend;
    const BackendArray scale = backend.upload(PaddedVector(scaling->scale));
    const std::span<const double> shift = scaling->get_shifts_or_empty();
    const double squared_intercept = scaling->scale.back() * scaling->scale.back();
    const RowPartition chunks = backend.partition_rows(batch.data.x.rows, batch.estimate_pass(), 0);
    return batch.reduce_chunks(chunks, [&](RowRange rows) {
      const auto kernels =
          backend.make_tile_kernels(batch.stored.data.x, shift, scaling->output_count, false);
      const BackendArray norms = backend.allocate_zeros(kernels->get_rows_per_tile());
      PaddedVector host_norms(norms.size);
      Result result;
      for_each_tile(*kernels, rows, &batch.thread_pool, [&](RowRange tile) {
        kernels->compute_squared_norms(scale.data(), norms.data());
        backend.copy(norms.data(), tile.size(), host_norms.data());
        for (std::size_t i = 0; i < tile.size(); ++i)
          result.merge({get_weight(batch.data, tile.first + i) * scaling->weight_scale *
                        (host_norms[i] + squared_intercept)});
      });
      return result;
    });
  }

  const ColumnScaling* scaling = nullptr;
};

}  // namespace gradfit
