#include "reduction/shape.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/rows.hpp"

namespace gradfit {

Shape compute_shape(const Data& data, std::size_t output_count) {
  const auto row_count = static_cast<double>(data.x.rows);
  Shape shape{data.x.rows,        data.x.columns, compute_entries_per_row(data.x),
              data.x.is_sparse(), row_count,      output_count};
  if (!data.weights.empty()) {
    shape.row_count = std::ranges::count_if(data.weights, [](double weight) { return weight > 0; });
    shape.total_weight = std::reduce(data.weights.begin(), data.weights.end());
  }
  return shape;
}

void ColumnSummary::merge(double weight, const ColumnSummary& other, double other_weight) {
  const double fraction = weight / (weight + other_weight);
  const double other_fraction = other_weight / (weight + other_weight);
  const double mean_difference = other.mean - mean;
  mean += other_fraction * mean_difference;
  standard_deviation = std::hypot(std::sqrt(fraction) * standard_deviation,
                                  std::sqrt(other_fraction) * other.standard_deviation,
                                  std::sqrt(fraction * other_fraction) * mean_difference);
  max_abs_deviation =
      std::max(max_abs_deviation,
               other.max_abs_deviation + std::abs(other.approximate_median - approximate_median));
  if (density != other.density)  // It must not round to 1.
    density = std::min(1 - 1e-15, fraction * density + other_fraction * other.density);
}

}  // namespace gradfit
