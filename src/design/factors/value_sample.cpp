#include "design/factors/value_sample.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/memory.hpp"

#include "core/random.hpp"

namespace gradfit::design {
namespace {

using SampleEntry = ValueSample::Entry;

std::uint64_t hash_value(double value) {
  return Random(std::bit_cast<std::uint64_t>(value)).draw_bits();
}

bool is_sampled(std::uint64_t hash, const ValueSample& sample) {
  return std::cmp_greater_equal(std::countl_zero(hash), sample.halving_count);
}

/// Sorts `entries` by value. It distributes them into bins of equal width, and recursively so each
/// bin, which avoids most of the mispredicted branches of a comparison sort. `scratch` has the size
/// of `entries`.
void sort_entries(std::span<SampleEntry> entries, std::span<SampleEntry> scratch, int depth = 0) {
  constexpr std::size_t min_binned_size = 24;     // Insertion sorts fewer entries faster.
  constexpr std::size_t max_bin_count = 1 << 11;  // The write positions then stay in L2.
  constexpr int max_depth = 5;  // Bounds the cost for values of many orders of magnitude.
  const auto sort_by_comparison = [&] { std::ranges::sort(entries, {}, &SampleEntry::value); };
  if (entries.size() < min_binned_size || depth == max_depth) return sort_by_comparison();
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const SampleEntry& entry : entries) {
    low = std::min(low, entry.value);
    high = std::max(high, entry.value);
  }
  const std::size_t bin_count = std::min(max_bin_count, 2 * entries.size());
  const double bins_per_unit = static_cast<double>(bin_count - 1) / (high - low);
  if (!std::isnormal(bins_per_unit)) return sort_by_comparison();
  const auto get_bin = [&](const SampleEntry& entry) {
    return static_cast<std::size_t>(static_cast<std::int32_t>((entry.value - low) * bins_per_unit));
  };
  std::vector<std::size_t> ends(bin_count + 1);
  for (const SampleEntry& entry : entries) ++ends[get_bin(entry) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const SampleEntry& entry : entries) scratch[ends[get_bin(entry)]++] = entry;
  for (std::size_t bin = 0, first = 0; bin < bin_count; first = ends[bin++]) {
    const std::size_t size = ends[bin] - first;
    if (size >= min_binned_size)
      sort_entries(scratch.subspan(first, size), entries.subspan(first, size), depth + 1);
  }
  // An insertion sort, which moves an entry only within its bin.
  for (std::size_t count = 0; count < entries.size(); ++count) {
    const SampleEntry entry = scratch[count];
    std::size_t index = count;
    for (; index > 0 && entries[index - 1].value > entry.value; --index)
      entries[index] = entries[index - 1];
    entries[index] = entry;
  }
}

/// Restores the invariants of `sample`, whose first `sorted_count` entries are in order.
void compact_entries(std::size_t sorted_count, ValueSample& sample) {
  std::vector<SampleEntry>& entries = sample.entries;
  const auto middle = entries.begin() + static_cast<std::ptrdiff_t>(sorted_count);
  if (!std::ranges::is_sorted(middle, entries.end(), {}, &SampleEntry::value)) {
    std::vector<SampleEntry> scratch;
    resize_large(scratch, entries.size() - sorted_count);
    sort_entries({middle, entries.end()}, scratch);
  }
  std::ranges::inplace_merge(entries, middle, {}, &SampleEntry::value);
  while (true) {
    std::size_t count = 0;
    for (const SampleEntry entry : entries) {
      if (count > 0 && entries[count - 1].value == entry.value) {
        entries[count - 1].row_count += entry.row_count;
      } else if (is_sampled(hash_value(entry.value), sample)) {
        entries[count++] = entry;
      }
    }
    entries.resize(count);
    if (count <= sample.max_size) return;
    ++sample.halving_count;
  }
}

}  // namespace

void ValueSample::add_values(std::span<const double> values) {
  // Repeated values are counted in a table that fits in L2, so that few entries are sorted.
  constexpr std::size_t slot_count = 4096;
  std::vector<Entry> slots(slot_count);
  std::size_t sorted_count = entries.size();
  reserve_large(entries, std::min(sorted_count + values.size(), 2 * max_size + slot_count));
  for (double value : values) {
    if (std::isnan(value)) continue;
    value += 0.0;  // Turns −0 into 0.
    low = std::min(low, value);
    high = std::max(high, value);
    const std::uint64_t hash = hash_value(value);
    if (!is_sampled(hash, *this)) continue;
    Entry& slot = slots[hash % slot_count];
    if (slot.value != value && slot.row_count > 0) entries.push_back(std::exchange(slot, {}));
    slot = {value, slot.row_count + 1};
    if (entries.size() < 2 * max_size) continue;
    compact_entries(sorted_count, *this);
    sorted_count = entries.size();
  }
  for (const Entry& slot : slots) {
    if (slot.row_count > 0) entries.push_back(slot);
  }
  compact_entries(sorted_count, *this);
  // A sample of repeated values must not keep the reserved memory.
  if (entries.size() < entries.capacity() / 2) entries.shrink_to_fit();
}

void ValueSample::merge(const ValueSample& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  halving_count = std::max(halving_count, other.halving_count);
  entries.append_range(other.entries);
  compact_entries(entries.size() - other.entries.size(), *this);
}

std::vector<double> ValueSample::compute_quantiles(std::size_t count, double min, double max,
                                                   bool counts_rows) const {
  const std::span<const Entry> range(std::ranges::lower_bound(entries, min, {}, &Entry::value),
                                     std::ranges::upper_bound(entries, max, {}, &Entry::value));
  if (range.empty()) return {};
  const auto get_weight = [&](const Entry& entry) { return counts_rows ? entry.row_count : 1; };
  double total = 0;
  for (const Entry& entry : range) total += get_weight(entry);
  std::vector<double> quantiles;
  std::size_t index = 0;
  double last_rank = get_weight(range[0]) - 1;  // Of the rows that have `range[index]`.
  for (std::size_t k = 1; k <= count; ++k) {
    const double rank = (total - 1) * static_cast<double>(k) / static_cast<double>(count + 1);
    while (last_rank + 1 <= rank) last_rank += get_weight(range[++index]);
    quantiles.push_back(rank <= last_rank ? range[index].value
                                          : std::lerp(range[index].value, range[index + 1].value,
                                                      rank - last_rank));
  }
  return quantiles;
}

}  // namespace gradfit::design
