#include "data/target_stats.hpp"

#include <utility>

namespace gradfit {

TargetSummary TargetSummaries::compute_total() const {
  TargetSummary total;
  for (const auto& [batch_index, summary] : by_batch) total.merge(summary);
  return total;
}

BatchSplitter::BatchSplitter(SplitPlan plan, const TargetSummaries& summaries)
    : split_plan(std::move(plan)) {
  if (split_plan.strata.empty()) return;
  std::vector<std::size_t> counts(split_plan.strata.size());
  for (const auto& [batch_index, summary] : summaries.by_batch) {
    preceding_counts[batch_index] = counts;
    add_elementwise(counts, split_plan.count_rows_per_stratum(summary));
  }
}

RowAssignment BatchSplitter::assign_rows(const Data& data, std::size_t batch_index,
                                         std::span<const std::uint64_t> split_keys) const {
  const auto found = preceding_counts.find(batch_index);
  return {data, split_plan,
          found == preceding_counts.end() ? std::span<const std::size_t>() : found->second,
          split_keys};
}

}  // namespace gradfit
