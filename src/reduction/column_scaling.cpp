#include "reduction/column_scaling.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace gradfit {

std::span<const double> ColumnScaling::get_shifts_or_empty() const {
  std::uint64_t bits = 0;  // Without an early exit, the loop vectorizes.
  for (const double value : shift) bits |= std::bit_cast<std::uint64_t>(value);
  return std::span(shift).first(bits << 1U != 0 ? shift.size() : 0);
}

ColumnScaling ColumnScaling::select_features(std::span<const std::size_t> feature_indices) const {
  ColumnScaling result{{}, {}, target_shift, weight_scale, output_count};
  for (const std::size_t j : feature_indices) {
    result.shift.push_back(shift[j]);
    result.scale.push_back(scale[j]);
  }
  result.scale.push_back(scale.back());
  return result;
}

double compute_power_of_two_scale(double magnitude) {
  constexpr int max_exponent = 1000;  // Keeps the scale and its reciprocal normal.
  // Bit operations are faster than `std::ilogb`, and there may be millions of columns.
  constexpr int bias = 1023;
  constexpr int fraction_bits = 52;
  const int exponent =
      static_cast<int>(std::bit_cast<std::uint64_t>(std::abs(magnitude)) >> fraction_bits) - bias;
  const std::uint64_t field = bias - std::clamp(exponent, -max_exponent, max_exponent);
  return std::bit_cast<double>(field << fraction_bits);
}

}  // namespace gradfit
