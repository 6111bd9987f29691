#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace gradfit {

/// Records the parameters at geometrically spaced steps of a run, because descent slows over time.
/// A run of any length produces at most a few hundred snapshots.
class PathRecorder {
 public:
  /// The parameters at one step, and the objective value if it is known.
  struct Snapshot {
    std::int64_t step = 0;
    std::vector<double> theta;
    std::optional<double> value;
  };

  /// Records every step.
  PathRecorder() = default;
  /// Records fewer steps for a large `parameter_count`, down to a few tens of snapshots.
  explicit PathRecorder(std::size_t parameter_count)
      : spacing_divisor_(std::clamp<std::int64_t>(
            parameter_budget / std::int64_t(parameter_count + 1), 1, max_spacing_divisor)) {}

  [[nodiscard]] std::int64_t get_next_step() const { return next_step_; }

  /// Records `step` if it has reached `get_next_step()` or equals the last recorded step.
  void record_if_due(std::int64_t step, std::span<const double> theta,
                     std::optional<double> value) {
    if (step >= next_step_ || step == snapshots.back().step) record(step, theta, value);
  }

  /// Records `step` unconditionally, replacing an existing snapshot of the same step.
  void record(std::int64_t step, std::span<const double> theta, std::optional<double> value) {
    if (!snapshots.empty() && snapshots.back().step == step) snapshots.pop_back();
    snapshots.push_back({step, {theta.begin(), theta.end()}, value});
    next_step_ = step + std::max<std::int64_t>(1, step / spacing_divisor_);
  }

  std::vector<Snapshot> snapshots;

 private:
  static constexpr std::int64_t max_spacing_divisor = 16;  // Records each of the first 32 steps.
  /// The number of values to record each time the step index grows by a factor of about e.
  static constexpr std::int64_t parameter_budget = 200'000;

  /// The interval after a recorded step is its index divided by this.
  std::int64_t spacing_divisor_ = INT64_MAX;
  std::int64_t next_step_ = 0;
};

}  // namespace gradfit
