#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <span>
#include <utility>

namespace gradfit {

/// The SplitMix64 generator (Steele, Lea and Flood, 2014), with its published constants. The
/// distributions in <random> differ between standard libraries, and a seed must give the same model
/// on every platform.
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) : state_(seed) {}

  /// Returns the generator for `seed` advanced by `offset` draws, so that a row's random value can
  /// depend on its index alone.
  static constexpr Random make_at_offset(std::uint64_t seed, std::uint64_t offset) {
    return Random(seed + offset * increment);
  }

  constexpr std::uint64_t draw_bits() {
    std::uint64_t bits = state_ += increment;
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31U);
  }

  /// Returns a uniform value in [0, 1) with 53 random bits, the precision of a double.
  constexpr double draw_uniform() {
    return static_cast<double>(static_cast<std::int64_t>(draw_bits() >> 11U)) * 0x1p-53;
  }

  /// Returns a uniform integer in [0, `limit`).
  std::size_t draw_index(std::size_t limit) {
    return static_cast<std::size_t>(draw_uniform() * static_cast<double>(limit));
  }

  /// Returns a standard normal value, by the Box–Muller transform.
  double draw_normal() {
    const double radius = std::sqrt(-2 * std::log(1 - draw_uniform()));
    return radius * std::cos(2 * std::numbers::pi * draw_uniform());
  }

  /// Fisher–Yates shuffle.
  void shuffle(std::span<std::size_t> items) {
    for (std::size_t remaining_count = items.size(); remaining_count > 1; --remaining_count) {
      std::swap(items[remaining_count - 1], items[draw_index(remaining_count)]);
    }
  }

 private:
  static constexpr std::uint64_t increment = 0x9e3779b97f4a7c15U;
  std::uint64_t state_;
};

}  // namespace gradfit
