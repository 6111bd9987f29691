#pragma once

#include <algorithm>

#include "design/factors/value_sample.hpp"
#include "formula/variable.hpp"
#include "gradfit/column.hpp"
#include "gradfit/design.hpp"

namespace gradfit::design {

/// Returns the index of the bin of `value` in a factor of `FactorKind::bins`.
inline std::size_t find_bin(const Factor& factor, double value) {
  const auto& breaks = factor.breaks;
  return (factor.is_right_closed ? std::ranges::lower_bound(breaks, value)
                                 : std::ranges::upper_bound(breaks, value)) -
         breaks.begin();
}

// These set the kind, the breaks and the labels of `factor`. Labels show values of `kind`.

/// For `cut`. A bin without a training value is merged into a neighbour.
void learn_intervals(const formula::TransformOptions& options, const ValueSample& sample,
                     ColumnKind kind, Factor& factor);
/// One bin around each value of `sample`, so that a new value gets the level of the nearest.
void learn_value_levels(const ValueSample& sample, ColumnKind kind, Factor& factor);
void set_truth_levels(Factor& factor);

}  // namespace gradfit::design
