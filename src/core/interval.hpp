#pragma once

#include <algorithm>
#include <cmath>

namespace gradfit {

/// The closed interval [`low`, `high`]. Unbounded by default.
struct Interval {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  /// Extends this interval to the smallest one that also contains `other`.
  void extend(Interval other) { *this = {std::min(low, other.low), std::max(high, other.high)}; }
  /// Whether at least one endpoint is finite.
  [[nodiscard]] bool is_bounded() const { return std::isfinite(low) || std::isfinite(high); }
};

}  // namespace gradfit
