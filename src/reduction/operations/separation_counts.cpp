#include "reduction/operations/separation_counts.hpp"

#include <algorithm>
#include <cmath>

#include "reduction/batch.hpp"

namespace gradfit {

SeparationCounts::Result SeparationCounts::compute(Batch& batch) const {
  return batch.reduce_chunks([&](RowRange rows) { return count_rows(batch.data, rows, {}); });
}

SeparationCounts::Result SeparationCounts::count_rows(const Data& data, RowRange rows,
                                                      std::span<double> weights) const {
  // A margin is unchanged if its terms cancel to this fraction of their magnitude. Newton's
  // direction gets this close a few steps after separation is suspected, and measured data does
  // not.
  constexpr double tie_tolerance = 1e-9;
  // With two classes, the first has the margin 0. Under a log link, a target of 0 behaves like that
  // class, and any other target is worsened by a change in either direction.
  const bool has_classes = loss::get_traits(loss).is_classification;
  const std::size_t first = scaling.output_count == 1 ? 1 : 0;
  std::vector<double> margins(first + scaling.output_count);
  std::vector<double> magnitudes(margins.size());
  const auto add_term = [&](std::size_t j, double z) {
    for (std::size_t k = 0; k < scaling.output_count; ++k) {
      const double term = z * direction[j * scaling.output_count + k];
      margins[first + k] += term;
      magnitudes[first + k] += std::abs(term);
    }
  };
  RowReader reader(data.x);
  Result counts;
  for (std::size_t index = rows.first; index < rows.last; ++index) {
    if (get_weight(data, index) == 0) continue;
    std::ranges::fill(margins, 0);
    std::ranges::fill(magnitudes, 0);
    const Row row = reader[index];
    add_term(scaling.get_feature_count(), scaling.scale.back());
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const std::size_t j = row.get_column(entry);
      add_term(j, (row.values[entry] - scaling.shift[j]) * scaling.scale[j]);
    }
    const std::size_t target_class = has_classes ? get_class_index(data, index) : 0;
    const bool can_improve = has_classes || data.y[index] <= 0;
    bool is_improved = false;
    bool is_worsened = false;
    for (std::size_t k = 0; k < margins.size(); ++k) {
      const double difference = margins[target_class] - margins[k];
      if (std::abs(difference) <= tie_tolerance * (magnitudes[target_class] + magnitudes[k]))
        continue;
      (difference > 0 && can_improve ? is_improved : is_worsened) = true;
    }
    if (is_improved && !weights.empty()) weights[index] = 0;
    counts.merge({is_improved ? 1U : 0U, is_worsened ? 1U : 0U});
  }
  return counts;
}

}  // namespace gradfit
