#include "fit/splits/ordered_splits.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "table/columns/split_keys.hpp"
#include "table/values/dates.hpp"

namespace gradfit::model {
namespace {

/// The first key of a held-out split.
struct SplitBoundary {
  std::uint64_t first_key = 0;
  SplitId split_id = 0;
  std::size_t earlier_row_count = 0;
};

/// Finds the boundaries of the splits in a histogram, from the latest split to the earliest.
class BoundarySearch {
 public:
  /// `bins` are in ascending order, and none is empty.
  BoundarySearch(std::span<const KeyBin> bins, const SplitRequest& request)
      : bins_(bins), remaining_bin_count_(bins.size()) {
    for (const KeyBin& bin : bins) first_ranks_.push_back(first_ranks_.back() + bin.row_count);
    remaining_row_count_ = first_ranks_.back();
    // Each later split needs a key, and so do the rows that are never held out.
    std::size_t min_bin_count = request.count_held_out_sets() + request.min_fold_count + 1;
    if (bins.size() < min_bin_count) {
      require_first_bins(bins.size());
      return;
    }
    for (const auto& [fraction, split_id] :
         {std::pair(request.test_size, test_split),
          std::pair(request.validation_size, validation_split)}) {
      if (!fraction) continue;
      hold_out(std::llround(*fraction * static_cast<double>(remaining_row_count_)), split_id,
               --min_bin_count);
    }
    if (request.max_fold_count > 0) hold_out_folds(request.max_fold_count);
  }

  std::vector<SplitBoundary> boundaries;  ///< Empty if there are too few bins.
  /// The indices of the bins that must be divided. Unless it is empty, `boundaries` is provisional.
  std::set<std::size_t> unresolved_bins;

 private:
  void require_bin(std::size_t index) {
    if (!bins_[index].has_one_key()) unresolved_bins.insert(index);
  }
  void require_first_bins(std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) require_bin(index);
  }

  /// Assigns about `row_count` of the latest remaining rows to `split_id`, and leaves at least
  /// `min_bin_count` bins. Returns whether it assigned exactly `row_count`.
  bool hold_out(std::size_t row_count, SplitId split_id, std::size_t min_bin_count) {
    const std::size_t rank =
        remaining_row_count_ - std::min(std::max(1UZ, row_count), remaining_row_count_);
    const std::size_t index = find_last_at_most(std::span(first_ranks_), rank);
    if (first_ranks_[index] < rank && index >= min_bin_count && !bins_[index].has_one_key()) {
      // Assuming no ties in this bin lets the next scan also divide the bins of later boundaries.
      require_bin(index);
      remaining_bin_count_ = index + 1;
      remaining_row_count_ = rank;
      return true;
    }
    const bool is_next_nearer = first_ranks_[index + 1] - rank < rank - first_ranks_[index];
    if (index < min_bin_count) require_first_bins(min_bin_count);
    remaining_bin_count_ = std::max(
        min_bin_count, std::min(index + (is_next_nearer ? 1 : 0), remaining_bin_count_ - 1));
    remaining_row_count_ = first_ranks_[remaining_bin_count_];
    boundaries.push_back({bins_[remaining_bin_count_].low, split_id, remaining_row_count_});
    return remaining_row_count_ == rank;
  }

  /// Without ties, the folds are those of scikit-learn's `TimeSeriesSplit`.
  void hold_out_folds(std::size_t max_fold_count) {
    if (remaining_bin_count_ <= max_fold_count) require_first_bins(remaining_bin_count_);
    const std::size_t fold_count = std::min(max_fold_count, remaining_bin_count_ - 1);
    std::size_t fold_size = 0;
    bool is_exact = false;
    for (std::size_t fold = 0; fold < fold_count; ++fold) {
      // After ties have moved a boundary, the remaining rows are divided equally again.
      if (!is_exact) fold_size = remaining_row_count_ / (fold_count - fold + 1);
      is_exact = hold_out(fold_size, static_cast<SplitId>(fold), fold_count - fold);
    }
  }

  std::span<const KeyBin> bins_;
  std::vector<std::size_t> first_ranks_{0};  ///< Per bin and for the end, the earlier row count.
  std::size_t remaining_bin_count_;
  std::size_t remaining_row_count_ = 0;
};

/// Returns the boundaries, from the latest to the earliest, and replaces `bins` with a histogram
/// in which they are exact.
std::vector<SplitBoundary> find_boundaries(const RangeScanner& scan_ranges,
                                           const SplitRequest& request, std::vector<KeyBin>& bins) {
  while (true) {
    std::erase_if(bins, [](const KeyBin& bin) { return bin.row_count == 0; });
    std::ranges::sort(bins, {}, &KeyBin::low);
    BoundarySearch search(bins, request);
    if (search.unresolved_bins.empty()) return std::move(search.boundaries);
    std::vector<KeyBin> ranges;
    ranges.reserve(search.unresolved_bins.size());
    for (const std::size_t index : search.unresolved_bins)
      ranges.push_back(std::exchange(bins[index], {}));
    bins.append_range(scan_ranges(std::move(ranges)).bins);
  }
}

[[noreturn]] void reject_too_few_values(std::size_t value_count, const SplitRequest& request) {
  const std::size_t other_count = request.count_held_out_sets() + 1;
  fail(
      "@split_by({}) has {}, but needs {}: one for the earliest training rows, and one for each "
      "held-out set or fold; {}",
      quote(request.column_name), format_count(value_count, "distinct value"),
      other_count + request.min_fold_count,
      value_count >= other_count + 2
          ? make_diagnostic("lower @folds to {}", value_count - other_count)
          : make_diagnostic("name a column with more values"));
}

std::string describe_boundaries(std::span<const SplitBoundary> boundaries,
                                const SplitRequest& request, ColumnKind kind) {
  const auto format_value = [&](const SplitBoundary& boundary) {
    return table::format_cell_value(table::decode_ordered_key(boundary.first_key), kind);
  };
  const std::size_t set_count = request.count_held_out_sets();
  std::vector<std::string> parts;
  for (const SplitBoundary& boundary : boundaries.first(set_count)) {
    parts.push_back(fmt::format("the {} set from {}",
                                boundary.split_id == test_split ? "test" : "validation",
                                format_value(boundary)));
  }
  if (boundaries.size() > set_count) {
    parts.push_back(fmt::format("{} folds from {}, each trained on earlier rows",
                                boundaries.size() - set_count, format_value(boundaries.back())));
  }
  return fmt::format("in order of {}: {}", quote(request.column_name), fmt::join(parts, "; "));
}

}  // namespace

KeySplits choose_ordered_splits(const RangeScanner& scan_ranges, const SplitRequest& request,
                                ColumnKind kind) {
  auto [bins, classes] = scan_ranges({{0, UINT64_MAX}});
  const std::vector<SplitBoundary> boundaries = find_boundaries(scan_ranges, request, bins);
  if (boundaries.empty()) reject_too_few_values(bins.size(), request);

  KeySplits splits;
  splits.intervals.append(0, always_training_split);
  for (const SplitBoundary& boundary : boundaries | std::views::reverse)
    splits.intervals.append(boundary.first_key, boundary.split_id);
  const std::size_t set_count = request.count_held_out_sets();
  splits.fold_count = boundaries.size() - set_count;
  splits.description = describe_boundaries(boundaries, request, kind);
  if (set_count == 0) {
    for (const KeyBin& bin : bins) splits.training_row_count += bin.row_count;
    return splits;
  }
  const SplitBoundary& training_end = boundaries[set_count - 1];
  splits.training_row_count = training_end.earlier_row_count;
  for (const KeyBin& class_keys : classes)
    splits.is_class_present.push_back(class_keys.low < training_end.first_key);
  return splits;
}

}  // namespace gradfit::model
