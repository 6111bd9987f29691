#pragma once

#include <cmath>
#include <cstdint>

#include "gradfit/options.hpp"

namespace gradfit {

/// The learning rate as a function of the zero-based step index.
struct RateSchedule {
  Schedule kind = Schedule::constant;
  double rate = 0;  ///< For `inverse_time` this is t0.
  double t1 = 1;
  double power = 0;

  [[nodiscard]] double compute_rate(std::int64_t step) const {
    const auto t = static_cast<double>(step);
    if (kind == Schedule::inverse_time) return rate / (t + t1);
    if (kind == Schedule::inverse_power) return rate / std::pow(t + t1, power);
    return rate;
  }
};

}  // namespace gradfit
