#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "reduction/batch.hpp"

namespace gradfit {

/// The shape of the rows, and the weighted statistics of their columns.
struct ColumnStats {
  /// The members that were not requested are empty or 0.
  struct Result {
    Shape shape;
    ColumnSummary target = {};
    ColumnSummary offset = {};  ///< Zeros if the rows have no offsets.
    std::vector<double> class_weights = {};
    std::vector<ColumnSummary> features = {};

    void merge(const Result& other);
  };

  /// Throws `Error` if a feature is not finite.
  Result compute(Batch& batch) const;
  [[nodiscard]] std::size_t estimate_result_size(std::size_t feature_count) const {
    constexpr std::size_t values_per_feature = 10;  // A `ColumnSummary` and the sums behind it.
    return includes_features ? values_per_feature * feature_count : 0;
  }

  bool includes_target = false;   ///< And the offset.
  bool includes_classes = false;  ///< The targets must then be class indices.
  bool includes_features = false;
};

/// Returns the statistics of each feature of `batch`. Throws `Error`, which calls the matrix
/// `name`, if a value is not finite.
std::vector<ColumnSummary> summarize_columns(const Batch& batch, std::string_view name);

ColumnSummary summarize_target(const Batch& batch);

}  // namespace gradfit
