#pragma once

#include <string>
#include <vector>

#include "gradfit/plot.hpp"

namespace gradfit::report {

struct Tick {
  double value = 0;
  std::string label;
};

struct AxisTicks {
  std::vector<Tick> entries;
  /// A suffix for the axis label: the offset or factor that was removed from long tick labels.
  std::string scale_note;
};

/// Returns ticks at round values whose labels do not overlap on an axis of `length` pixels.
AxisTicks choose_ticks(const Axis& axis, double length, bool is_horizontal);

}  // namespace gradfit::report
