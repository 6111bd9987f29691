#pragma once

#include <cstddef>

#include "gradfit/data.hpp"

namespace gradfit {

/// The dimensions of a set of rows, known without reading their features.
struct Shape {
  std::size_t row_count = 0;  ///< Rows of positive weight.
  std::size_t feature_count = 0;
  double entries_per_row = 0;  ///< The mean number of stored values.
  bool is_sparse = false;
  double total_weight = 0;
  std::size_t output_count = 1;  ///< Margins per row: 1, or under softmax the number of classes.

  [[nodiscard]] std::size_t get_parameter_count() const {
    return (feature_count + 1) * output_count;
  }
  /// Returns the shape of one class's diagonal block of the Hessian.
  [[nodiscard]] Shape with_one_output() const {
    return {row_count, feature_count, entries_per_row, is_sparse, total_weight};
  }
};

Shape compute_shape(const Data& data, std::size_t output_count = 1);

/// Weighted statistics of a feature, the target or the offset, over the rows of positive weight.
struct ColumnSummary {
  double mean = 0;
  double standard_deviation = 0;  ///< Of the population.
  double approximate_median = 0;  ///< One of the column's values, so outliers do not move it.
  double max_abs_deviation = 0;   ///< max |x − approximate_median|
  double density = 1;             ///< The fraction of the rows that store the column.
  /// Whether it indicates a level or a missing value. Indicators are never standardised.
  bool is_indicator = false;
  /// Multiplies the L2 penalty of its coefficient. It must be 1 if there is an L1 penalty.
  double l2_factor = 1;

  [[nodiscard]] bool is_stored_in_every_row() const { return density == 1; }
  /// Makes this the summary of both sets of rows, whose total weights are `weight` and
  /// `other_weight`. `max_abs_deviation` becomes an upper bound.
  void merge(double weight, const ColumnSummary& other, double other_weight);
};

}  // namespace gradfit
