#include "reduction/operations/row_sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "core/rows.hpp"
#include "reduction/batch.hpp"

namespace gradfit {

SampledRowIndices sample_row_indices(const Data& data, std::span<const double> rates,
                                     std::uint64_t seed) {
  SampledRowIndices sample;
  Random random(seed);
  // If every probability is small, skip a geometrically distributed number of rows at the maximum
  // rate, and thin the visited rows to their own probability.
  constexpr double max_skipping_rate = 0.05;  // A skip needs a logarithm, which costs ten draws.
  const double max_rate = *std::ranges::max_element(rates);
  const double visit_probability =
      data.weights.empty() && max_rate < max_skipping_rate ? max_rate : 1;
  const double skip_scale = 1 / std::log1p(-visit_probability);
  const auto draw_skip_count = [&] {
    const double skip_count =
        visit_probability < 1 ? std::log(1 - random.draw_uniform()) * skip_scale : 0;
    return static_cast<std::size_t>(std::min(skip_count, static_cast<double>(data.x.rows)));
  };
  for (std::size_t row = draw_skip_count(); row < data.x.rows; row += 1 + draw_skip_count()) {
    const double weight = get_weight(data, row);
    const double probability = weight * rates[rates.size() > 1 ? get_class_index(data, row) : 0];
    if (!(random.draw_uniform() * visit_probability < probability)) continue;
    sample.rows.push_back(row);
    sample.weights.push_back(weight / std::min(probability, 1.0));
  }
  return sample;
}

std::vector<double> compute_sampling_rates(std::size_t sample_size, double total_weight,
                                           std::span<const double> class_fractions) {
  std::vector<double> rates;
  for (const double fraction : class_fractions)
    rates.push_back(static_cast<double>(sample_size) / total_weight /
                    (static_cast<double>(class_fractions.size()) * fraction));
  return rates;
}

OwnedRows RowSampling::compute(Batch& batch) const {
  OwnedRows rows;
  const std::uint64_t seed = batch.index ? Random(*batch.index).draw_bits() : 0;
  rows.append(batch.data, sample_row_indices(batch.data, rates, seed));
  return rows;
}

}  // namespace gradfit
