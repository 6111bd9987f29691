#include "fit/splits/key_histogram.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "fit/splits/split_request.hpp"

namespace gradfit::model {

void KeyBin::merge(const KeyBin& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  row_count += other.row_count;
}

void KeyHistogram::merge(const KeyHistogram& other) {
  for (auto [bin, other_bin] : std::views::zip(bins, other.bins)) bin.merge(other_bin);
  for (auto [bin, other_bin] : std::views::zip(classes, other.classes)) bin.merge(other_bin);
}

KeyHistogram KeyHistogramScan::compute(Segment& segment) const {
  // The histogram takes 1.5 MB, and three scans usually separate a million timestamps.
  constexpr std::size_t total_bin_count = 1 << 16;
  constexpr std::size_t min_bins_per_range = 16;  // Then 16 scans separate any two keys.
  const unsigned bin_bit_count =
      std::bit_width(std::max(min_bins_per_range, total_bin_count / ranges.size())) - 1;
  std::vector<unsigned> shifts;
  shifts.reserve(ranges.size());
  for (const KeyBin& range : ranges) {
    shifts.push_back(std::max<unsigned>(bin_bit_count, std::bit_width(range.high - range.low)) -
                     bin_bit_count);
  }
  KeyHistogram histogram{std::vector<KeyBin>(ranges.size() << bin_bit_count),
                         std::vector<KeyBin>(class_values.size())};
  for_each_split_key(
      segment, parsing, class_values, [&](std::uint64_t key, std::size_t class_index) {
        if (!class_values.empty()) histogram.classes[class_index].merge({key, key, 1});
        const std::size_t index = find_last_at_most(std::span(ranges), key, &KeyBin::low);
        const KeyBin& range = ranges[index];
        if (key - range.low > range.high - range.low) return;
        histogram.bins[(index << bin_bit_count) + ((key - range.low) >> shifts[index])].merge(
            {key, key, 1});
      });
  return histogram;
}

}  // namespace gradfit::model
