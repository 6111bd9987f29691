#pragma once

#include <algorithm>

#include "solver/function.hpp"

namespace gradfit::solver {

/// Counts consecutive steps that decrease neither the objective value nor the gap.
class StagnationDetector {
 public:
  /// Records one step. Returns false after more than `max_stagnant_steps` without improvement.
  bool check_progress(double value, double gap) {
    constexpr int max_stagnant_steps = 8;
    // Above the rounding error of a long sum.
    constexpr double min_relative_decrease = 100 * machine_epsilon;
    constexpr double max_gap_ratio = 0.9;
    const bool has_improved =
        gap < max_gap_ratio * min_gap_ || value < (1 - min_relative_decrease) * min_value_;
    min_gap_ = std::min(min_gap_, gap);
    min_value_ = std::min(min_value_, value);
    stagnant_step_count_ = has_improved ? 0 : stagnant_step_count_ + 1;
    return stagnant_step_count_ <= max_stagnant_steps;
  }

  void reset_step_count() { stagnant_step_count_ = 0; }
  void reset_min_gap() { min_gap_ = infinity; }

 private:
  double min_gap_ = infinity;
  double min_value_ = min_gap_;
  int stagnant_step_count_ = 0;
};

}  // namespace gradfit::solver
