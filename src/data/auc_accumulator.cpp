#include "data/auc_accumulator.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "core/memory.hpp"

namespace gradfit {
namespace {

using ScoredRow = AucAccumulator::WeightedScore;

double sum_weights(std::span<const ScoredRow> rows) {
  double total = 0;
  for (const ScoredRow& row : rows) total += row.weight;
  return total;
}

/// Bucket sort with equal-width bins. Most bins hold few rows, so few comparisons remain.
void sort_by_score(std::vector<ScoredRow>& rows) {
  if (rows.empty()) return;
  constexpr std::size_t max_bin_count = 1 << 15;  // The write positions then stay in cache.
  const std::size_t bin_count = std::min(max_bin_count, rows.size());
  const auto [min_row, max_row] = std::ranges::minmax_element(rows, {}, &ScoredRow::score);
  const double min_score = min_row->score;
  const double bins_per_unit = static_cast<double>(bin_count - 1) / (max_row->score - min_score);
  if (!std::isnormal(bins_per_unit)) {
    std::ranges::sort(rows, {}, &ScoredRow::score);
    return;
  }
  const auto get_bin = [&](const ScoredRow& row) {
    return static_cast<std::size_t>(
        static_cast<std::int64_t>((row.score - min_score) * bins_per_unit));
  };
  std::vector<std::size_t> ends(bin_count + 1);
  for (const ScoredRow& row : rows) ++ends[get_bin(row) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<ScoredRow> binned;
  resize_large(binned, rows.size());
  for (const ScoredRow& row : rows) binned[ends[get_bin(row)]++] = row;
  for (std::size_t bin = 0, first = 0; bin < bin_count; first = ends[bin++])
    std::ranges::sort(std::span(binned).subspan(first, ends[bin] - first), {}, &ScoredRow::score);
  rows = std::move(binned);
}

}  // namespace

void AucAccumulator::compress(std::size_t group_count) {
  for (std::vector<ScoredRow>& rows : scores_by_label) {
    if (rows.size() <= group_count) continue;
    sort_by_score(rows);
    const double max_group_weight = sum_weights(rows) / static_cast<double>(group_count);
    std::vector<ScoredRow> merged;
    for (std::size_t first = 0, last = 0; first < rows.size(); first = last) {
      ScoredRow tie{rows[first].score, 0};
      for (; last < rows.size() && rows[last].score == tie.score; ++last)
        tie.weight += rows[last].weight;
      // Tied scores of large weight keep their exact value, so they still tie with the other
      // label's.
      if (merged.empty() || merged.back().weight + tie.weight > max_group_weight) {
        merged.push_back(tie);
        continue;
      }
      ScoredRow& group = merged.back();
      group.weight += tie.weight;
      group.score += (tie.score - group.score) * (tie.weight / group.weight);
    }
    rows = std::move(merged);
  }
}

void AucAccumulator::merge(const AucAccumulator& other) {
  constexpr std::size_t group_count = 1 << 13;  // The AUC is then accurate to about 1e-6.
  for (std::size_t label = 0; label < scores_by_label.size(); ++label)
    scores_by_label[label].insert(scores_by_label[label].end(),
                                  other.scores_by_label[label].begin(),
                                  other.scores_by_label[label].end());
  if (scores_by_label[0].size() + scores_by_label[1].size() > 8 * group_count)
    compress(group_count);
}

double AucAccumulator::compute_auc(ThreadPool& thread_pool) {
  if (scores_by_label[0].empty() || scores_by_label[1].empty()) return NAN;
  thread_pool.for_each(2, [&](std::size_t label) {
    const double total = sum_weights(scores_by_label[label]);
    for (ScoredRow& row : scores_by_label[label]) row.weight /= total;
    sort_by_score(scores_by_label[label]);
  });
  double area = 0;
  double weight_below = 0;
  double weight_not_above = 0;
  auto next_below = scores_by_label[0].begin();
  auto next_not_above = next_below;
  for (const auto [score, weight] : scores_by_label[1]) {
    for (; next_below != scores_by_label[0].end() && next_below->score < score; ++next_below)
      weight_below += next_below->weight;
    for (; next_not_above != scores_by_label[0].end() && next_not_above->score <= score;
         ++next_not_above)
      weight_not_above += next_not_above->weight;
    area += weight * (weight_below + weight_not_above) / 2;
  }
  return std::min(area, 1.0);
}

}  // namespace gradfit
