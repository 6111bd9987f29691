#pragma once

#include <cstddef>
#include <vector>

#include "core/thread_pool.hpp"
#include "reduction/column_scaling.hpp"
#include "reduction/scaled_rows.hpp"

namespace gradfit {

/// Selects, for each output, the `max_row_count` rows with the largest leverage estimate: the
/// weighted curvature c times the squared row norm.
class TopRowSelector {
 public:
  TopRowSelector(std::size_t max_row_count, std::size_t output_count)
      : max_row_count_(max_row_count), outputs_(output_count) {}

  /// `squared_norms` has one entry per row of a full tile, and `curvatures` as many per output.
  void add_tile(RowRange tile, const PaddedVector& curvatures, const PaddedVector& squared_norms);
  void merge(const TopRowSelector& other);
  /// Returns scaled copies of the selected rows, for each output. They cover only
  /// `feature_indices`, unless that is empty.
  std::vector<ScaledRows> finish(const Matrix& x, const ColumnScaling& full_scaling,
                                 std::span<const std::size_t> feature_indices,
                                 ThreadPool& thread_pool);

 private:
  struct Candidate {
    double leverage;
    double curvature;
    std::size_t row;
  };
  struct Output {
    std::vector<Candidate> candidates;
    double min_leverage = 0;  ///< A row below this cannot be selected.
    double total_leverage = 0;
  };

  /// Keeps the top `max_row_count_` candidates, and updates `min_leverage`.
  void prune(Output& output) const;

  std::size_t max_row_count_;
  std::vector<Output> outputs_;
};

}  // namespace gradfit
