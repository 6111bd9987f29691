#pragma once

#include <cstdint>
#include <deque>
#include <span>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// The optimum for one penalty of a path, within a working set.
struct PathSolution {
  Evaluation point;  ///< With the gradient of all the features.
  double l1 = 0;
  std::int64_t iteration_count = 0;
};

/// The solutions of a path that were found ahead of their turn, and the most recent accepted ones.
/// A segment of consecutive penalties shares one working set, and one pass that verifies it.
class PathLookahead {
 public:
  /// The solutions from the current penalty on.
  std::deque<PathSolution> pending;

  /// Returns the prefix of `penalties` that the next segment covers.
  [[nodiscard]] std::span<const Penalty> select_segment(std::span<const Penalty> penalties) const;
  /// Returns the largest magnitude that each entry of `gradient` is expected to have along
  /// `segment`, in proportion to its first penalty. The `pending` solutions give it if there are
  /// any, and otherwise it is extrapolated.
  [[nodiscard]] Vector forecast_gradient(const Vector& gradient,
                                         std::span<const Penalty> segment) const;
  /// Moves on to the next penalty.
  void advance_penalty();

 private:
  std::deque<PathSolution> accepted_;
};

}  // namespace gradfit::solver
