#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fit/segments/segment.hpp"
#include "table/columns/distinct_count.hpp"

namespace gradfit::model {

/// The number of rows of each group and class, in bounded memory. If there are too many such pairs,
/// the groups whose keys have the same leading bits are counted together, as one bucket. The
/// entries do not depend on the order or the partition of the rows.
struct GroupCounts {
  struct Entry {
    std::uint64_t key = 0;  ///< The smallest possible key of the group or bucket.
    std::size_t class_index = 0;
    std::size_t row_count = 0;
  };

  void add_row(std::uint64_t key, std::size_t class_index);
  void merge(const GroupCounts& other);
  /// Returns the entries in ascending order of key, then of class.
  [[nodiscard]] std::vector<Entry> list_entries() const;

  /// A hash map in which a token's text is the bytes of a key, and its field is the class index.
  table::Dictionary row_counts;
  bool is_bucketed = false;
  table::DistinctCount distinct_keys;
  std::size_t missing_row_count = 0;

 private:
  void add_entry(Entry entry);
  void merge_into_buckets();
};

/// Counts the rows of positive weight by group and class.
struct GroupScan {
  using Result = GroupCounts;
  Result compute(Segment& segment) const;

  ParseSpec parsing;
  std::vector<double> class_values;  ///< As in `SplitPlan`.
};

}  // namespace gradfit::model
