#pragma once

#include <cstddef>
#include <cstdint>

#include "core/random.hpp"

namespace gradfit {

/// Samples `row` for a Hessian with `probability`. Returns its inverse-probability weight, or 0 if
/// it is not sampled.
constexpr double draw_sample_weight(std::size_t row, double probability) {
  // The seed is arbitrary, but must differ from the seeds of other row samples.
  constexpr std::uint64_t seed = 0x6865737369616e;
  if (probability >= 1) return 1;
  return Random::make_at_offset(seed, row).draw_uniform() < probability ? 1 / probability : 0;
}

}  // namespace gradfit
