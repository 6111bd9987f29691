#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace gradfit::benchmarks {

/// Returns the wall-clock duration of `function()` in seconds.
template <class Function>
double measure_seconds(const Function& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double compute_median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

}  // namespace gradfit::benchmarks
