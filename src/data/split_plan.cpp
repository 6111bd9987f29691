#include "data/split_plan.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "core/rows.hpp"

namespace gradfit {
namespace {

/// Returns the image of `index` under a pseudorandom permutation of [0, `count`), without storing
/// the permutation. Uses a Feistel network with cycle walking.
std::size_t permute_index(std::size_t index, std::size_t count, std::uint64_t seed) {
  constexpr std::uint64_t round_count = 6;  // Four suffice only for a large bit count.
  const unsigned bits = std::max<unsigned>(4, std::bit_width(count - 1));
  do {
    unsigned low_bits = bits / 2;
    for (std::uint64_t round = 0; round < round_count; ++round, low_bits = bits - low_bits) {
      const unsigned high_bits = bits - low_bits;
      const std::uint64_t low = index & ((std::uint64_t{1} << low_bits) - 1);
      const std::uint64_t round_hash =
          Random::make_at_offset(seed, low * round_count + round).draw_bits() >> (64 - high_bits);
      index = low << high_bits | ((index >> low_bits) ^ round_hash);
    }
  } while (index >= count);
  return index;
}

}  // namespace

void KeyIntervals::append(std::uint64_t first_key, SplitId split_id) {
  if (!split_ids.empty() && split_ids.back() == split_id) return;
  first_keys.push_back(first_key);
  split_ids.push_back(split_id);
}

std::vector<SplitId> KeyIntervals::find_splits(std::span<const std::uint64_t> keys) const {
  std::vector<SplitId> splits(split_ids.empty() ? 0 : keys.size());
  for (std::size_t row = 0; row < splits.size(); ++row)
    splits[row] = split_ids[find_last_at_most(std::span(first_keys), keys[row])];
  return splits;
}

std::vector<std::size_t> SplitPlan::count_rows_per_stratum(const TargetSummary& summary) const {
  if (class_values.empty()) return {summary.positive_weight_row_count};
  std::vector<std::size_t> counts(class_values.size());
  const bool is_reversed = class_values.front() > class_values.back();
  for (const TargetSummary::Class& class_summary : summary.classes)
    counts.at((is_reversed ? std::ranges::find(class_values, class_summary.value)
                           : std::ranges::lower_bound(class_values, class_summary.value)) -
              class_values.begin()) = class_summary.row_count;
  return counts;
}

RowAssignment::RowAssignment(const Data& data, const SplitPlan& split_plan,
                             std::span<const std::size_t> preceding_counts,
                             std::span<const std::uint64_t> split_keys)
    : rows{data} {
  const bool has_classes = !split_plan.class_values.empty();
  if (has_classes)
    rows.data.y = encode_class_indices(split_plan.class_values, data.y, class_indices_);
  rows.split_ids = split_ids_ = split_plan.key_intervals.find_splits(split_keys);
  if (split_plan.strata.empty()) return;

  std::vector<std::size_t> assigned_counts(preceding_counts.begin(), preceding_counts.end());
  assigned_counts.resize(split_plan.strata.size());
  // Each class starts at the fold after the previous class's last, which balances the fold sizes.
  std::vector<std::size_t> first_fold{0};
  std::vector<std::uint64_t> seeds;
  Random random(split_plan.seed);
  for (const SplitPlan::Stratum& stratum : split_plan.strata) {
    const std::size_t training_count =
        stratum.row_count - stratum.test_count - stratum.validation_count;
    first_fold.push_back(first_fold.back() + (training_count > 1 ? training_count : 0));
    seeds.push_back(random.draw_bits());
  }
  split_ids_.assign(data.y.size(), always_training_split);
  for (std::size_t row = 0; row < split_ids_.size(); ++row) {
    if (get_weight(data, row) == 0) continue;
    const std::size_t k = has_classes ? get_class_index(rows.data, row) : 0;
    const SplitPlan::Stratum& stratum = split_plan.strata[k];
    if (assigned_counts[k] == stratum.row_count)
      fail("the rows changed during the fit; give data that stays the same");
    const std::size_t shuffled_index =
        permute_index(assigned_counts[k]++, stratum.row_count, seeds[k]);
    const std::size_t held_out_count = stratum.test_count + stratum.validation_count;
    if (shuffled_index < held_out_count) {
      split_ids_[row] = shuffled_index < stratum.test_count ? test_split : validation_split;
    } else if (split_plan.fold_count > 0 && stratum.row_count - held_out_count > 1) {
      // The only training row of a class is never held out, so every fold trains on every class.
      split_ids_[row] = static_cast<SplitId>((first_fold[k] + shuffled_index - held_out_count) %
                                             split_plan.fold_count);
    }
  }
  rows.split_ids = split_ids_;
}

}  // namespace gradfit
