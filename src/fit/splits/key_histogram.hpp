#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "fit/segments/segment.hpp"

namespace gradfit::model {

/// The smallest and largest of some split keys, and their number of rows.
struct KeyBin {
  void merge(const KeyBin& other);
  [[nodiscard]] bool has_one_key() const { return low == high; }

  std::uint64_t low = UINT64_MAX;
  std::uint64_t high = 0;
  std::size_t row_count = 0;
};

struct KeyHistogram {
  void merge(const KeyHistogram& other);

  std::vector<KeyBin> bins;     ///< In ascending order. They may be empty.
  std::vector<KeyBin> classes;  ///< The keys of each class.
};

/// Divides each of `ranges` into bins of equal width, and counts the rows of positive weight in
/// each. The size of the result does not depend on the number of rows.
struct KeyHistogramScan {
  using Result = KeyHistogram;
  Result compute(Segment& segment) const;

  ParseSpec parsing;
  std::vector<double> class_values;  ///< As in `SplitPlan`.
  std::vector<KeyBin> ranges;        ///< Disjoint, in ascending order, and at least one.
};

}  // namespace gradfit::model
