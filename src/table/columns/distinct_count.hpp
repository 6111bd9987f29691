#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace gradfit::table {

/// Counts distinct values with a k-minimum-values (KMV) sketch: exactly below 1024, and above that
/// with an error of a few percent. The result does not depend on how the values were partitioned
/// before `merge`.
struct DistinctCount {
  /// A lower bound on the ratio of the estimate to the true count, or its inverse: five standard
  /// errors.
  static constexpr double min_ratio = 0.85;

  void add(std::string_view text);
  void add(double value);
  void merge(const DistinctCount& other);
  /// Removes duplicate hashes and keeps the k smallest. Call it after the last `add`.
  void compact();

  [[nodiscard]] bool is_exact() const;
  [[nodiscard]] double estimate_count() const;

  std::vector<std::size_t> hashes;
  std::size_t max_hash = static_cast<std::size_t>(-1);  ///< The k-th smallest hash so far.
};

}  // namespace gradfit::table
