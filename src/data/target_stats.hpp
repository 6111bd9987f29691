#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "data/split_plan.hpp"
#include "reduction/batch.hpp"

namespace gradfit {

/// The `TargetSummary` of each batch, by `Batch::index`.
struct TargetSummaries {
  void merge(TargetSummaries other) { by_batch.merge(other.by_batch); }
  /// Returns the summary of all the rows.
  [[nodiscard]] TargetSummary compute_total() const;

  std::map<std::size_t, TargetSummary> by_batch;
};

/// Validates and summarizes the targets and weights of each batch.
struct TargetStats {
  using Result = TargetSummaries;

  Result compute(Batch& batch) const {
    return {{{batch.index.value_or(0), compute_target_summary(batch.data, spec)}}};
  }

  TargetSummarySpec spec;
};

/// Assigns each row of a batch to the split that it would get in the concatenated rows.
struct BatchSplitter {
  BatchSplitter() = default;
  BatchSplitter(SplitPlan plan, const TargetSummaries& summaries);

  [[nodiscard]] RowAssignment assign_rows(const Data& data, std::size_t batch_index,
                                          std::span<const std::uint64_t> split_keys = {}) const;

  SplitPlan split_plan;
  /// For each batch, the number of rows of each stratum in the batches before it.
  std::map<std::size_t, std::vector<std::size_t>> preceding_counts;
};

}  // namespace gradfit
