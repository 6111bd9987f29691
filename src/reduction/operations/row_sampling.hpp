#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/owned_rows.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// Poisson sampling: includes each row with probability min(1, weight × rate). `rates` has one
/// entry per class, or one for all rows.
SampledRowIndices sample_row_indices(const Data& data, std::span<const double> rates,
                                     std::uint64_t seed = 0);

/// Returns the rates that sample about `sample_size` rows, equally many from each class.
/// `class_fractions` are the classes' fractions of `total_weight`.
std::vector<double> compute_sampling_rates(std::size_t sample_size, double total_weight,
                                           std::span<const double> class_fractions);

struct Batch;

/// A copy of the rows that `sample_row_indices` draws, weighted to represent all the rows.
struct RowSampling {
  using Result = OwnedRows;

  Result compute(Batch& batch) const;

  std::vector<double> rates;
};

}  // namespace gradfit
