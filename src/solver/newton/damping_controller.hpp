#pragma once

#include <algorithm>

namespace gradfit::solver {

/// Levenberg-Marquardt-style control of the damping (extra curvature) for the next Newton step. The
/// damping stays 0 unless the line search has to shorten steps.
class DampingController {
 public:
  /// A step length below this increases the damping. Longer steps still make enough progress.
  static constexpr double short_step_threshold = 0.3;

  [[nodiscard]] double get_damping() const { return damping_; }

  /// Updates the damping. `length` is the accepted fraction of the last step.
  void record_step_length(double length) {
    constexpr double initial_damping = 0.1;  // Negligible for rows near the decision boundary.
    constexpr double min_damping = 1e-6;
    // The damping increases faster than it decreases, since a shortened step wastes a linear solve.
    if (length >= 1) damping_ = damping_ > min_damping ? damping_ / 3 : 0;
    if (length < short_step_threshold) damping_ = std::clamp(8 * damping_, initial_damping, 1.0);
  }

 private:
  double damping_ = 0;
};

}  // namespace gradfit::solver
