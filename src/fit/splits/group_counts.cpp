#include "fit/splits/group_counts.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "fit/splits/split_request.hpp"
#include "table/columns/split_keys.hpp"

namespace gradfit::model {
namespace {

constexpr std::size_t max_exact_entry_count = 1 << 16;  // The hash map then takes about 4 MB.
/// An average bucket has about 0.01% of the rows, which is the precision of the split sizes.
constexpr unsigned bucket_bit_count = 13;

GroupCounts::Entry read_entry(const table::Dictionary& row_counts, const table::Token& token) {
  std::uint64_t key = 0;
  std::memcpy(&key, &row_counts.text[token.offset], sizeof(key));
  return {key, token.field, token.cell_count};
}

}  // namespace

void GroupCounts::add_row(std::uint64_t key, std::size_t class_index) {
  add_entry({key, class_index, 1});
  distinct_keys.add(std::bit_cast<double>(key));
  missing_row_count += key == table::missing_group_key ? 1 : 0;
}

void GroupCounts::merge(const GroupCounts& other) {
  if (other.is_bucketed && !is_bucketed) merge_into_buckets();
  for (const table::Token& token : other.row_counts.tokens)
    add_entry(read_entry(other.row_counts, token));
  distinct_keys.merge(other.distinct_keys);
  missing_row_count += other.missing_row_count;
}

std::vector<GroupCounts::Entry> GroupCounts::list_entries() const {
  std::vector<Entry> entries;
  entries.reserve(row_counts.tokens.size());
  for (const table::Token& token : row_counts.tokens)
    entries.push_back(read_entry(row_counts, token));
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.key, entry.class_index); });
  return entries;
}

void GroupCounts::add_entry(Entry entry) {
  if (is_bucketed) entry.key &= ~(UINT64_MAX >> bucket_bit_count);
  const auto bytes = std::bit_cast<std::array<char, sizeof(entry.key)>>(entry.key);
  row_counts.add(entry.class_index, {bytes.data(), bytes.size()}, entry.row_count);
  if (!is_bucketed && row_counts.tokens.size() > max_exact_entry_count) merge_into_buckets();
}

void GroupCounts::merge_into_buckets() {
  is_bucketed = true;
  const table::Dictionary exact_counts = std::exchange(row_counts, {});
  for (const table::Token& token : exact_counts.tokens) add_entry(read_entry(exact_counts, token));
}

GroupCounts GroupScan::compute(Segment& segment) const {
  GroupCounts counts;
  for_each_split_key(
      segment, parsing, class_values,
      [&](std::uint64_t key, std::size_t class_index) { counts.add_row(key, class_index); });
  counts.distinct_keys.compact();
  return counts;
}

}  // namespace gradfit::model
