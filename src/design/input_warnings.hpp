#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/thread_pool.hpp"
#include "table/table.hpp"

namespace gradfit::design {

/// Counts prediction inputs that differ from the training data: unseen levels, values far out of
/// range, and missing values in columns that had none. Mergeable over segments.
struct InputWarnings {
  struct Occurrences {
    std::size_t row_count = 0;
    std::string example = {};
  };

  InputWarnings() = default;
  /// Call `match_levels` first. Throws `Error` at a missing number whose column has no mean.
  InputWarnings(const table::Table& table, std::span<const Column> columns,
                ThreadPool& thread_pool);

  void merge(const InputWarnings& other);
  /// Returns one message per column and kind of warning. A long list is truncated.
  [[nodiscard]] std::vector<std::string> format_warnings(std::span<const Column> columns) const;

  std::vector<Occurrences> unseen_or_missing;  ///< Per column: unseen levels, or missing numbers.
  std::vector<Occurrences> out_of_range;
};

}  // namespace gradfit::design
