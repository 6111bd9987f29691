#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "core/thread_pool.hpp"

namespace gradfit {

/// The weighted scores from which the area under the ROC curve (AUC) of one class is computed.
struct AucAccumulator {
  struct WeightedScore {
    double score = 0;
    double weight = 0;
  };

  std::array<std::vector<WeightedScore>, 2>
      scores_by_label;  ///< Negative rows, then positive rows.

  /// Merges adjacent scores until each label has about `group_count` groups of equal weight.
  void compress(std::size_t group_count);
  /// Appends `other`, and compresses the result if it is large.
  void merge(const AucAccumulator& other);
  /// Returns the probability that a positive row scores above a negative row, with ties counted as
  /// half. Returns NaN if either label has no rows. Sorts the scores and normalizes their weights.
  double compute_auc(ThreadPool& thread_pool);
};

}  // namespace gradfit
