#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gradfit/report.hpp"

namespace gradfit {

/// Returns the value to minimize at `x`. It may be non-finite outside the function's domain.
using ValueFunction = std::function<double(std::span<const double> x)>;
/// Writes the gradient at `x` to `gradient`, which has the size of `x` and is initially 0.
using GradientFunction = std::function<void(std::span<const double> x, std::span<double> gradient)>;

/// The settings of `minimize`.
struct MinimizeOptions {
  /// If set, it must be > 0, and each step is x ← x − `learning_rate` × gradient, plus momentum. By
  /// default the rate adapts to the estimated curvature.
  std::optional<double> learning_rate = {};
  double momentum = 0;  ///< The fraction of the previous step added to each step, in [0, 1).
  std::int64_t max_iter = 10000;  ///< The maximum number of steps from each start, >= 1.
  /// A run stops after a step that changes the value by less than this absolute tolerance, >= 0. By
  /// default it stops when the change is at the level of rounding error.
  std::optional<double> tol = {};
  std::size_t restarts = 0;  ///< The number of additional runs, from random starts.
  /// The (low, high) ranges from which random starts are drawn uniformly: one for all coordinates,
  /// or one for each. They do not constrain the iterates. Default: start[j] ± 2 max(1, |start[j]|).
  std::vector<std::pair<double, double>> bounds = {};
  std::uint64_t seed = 0;  ///< Seeds the random starts.
  /// Whether to compare a supplied gradient with finite differences, at and near the start.
  bool check_gradient = true;
};

/// One run of gradient descent, from one start.
struct Descent {
  /// `converged` at a local minimum; `completed` if it ended before reaching one; `stalled` at a
  /// maximum, saddle point or plateau; or `diverged`.
  Status status = Status::diverged;
  std::string message;         ///< The cause and a suggested fix. Empty if converged.
  std::vector<double> points;  ///< The start and each iterate, concatenated.
  std::vector<double> values;  ///< The function's value at each of those points.
};

/// The result of `minimize`. The best run is the one with the lowest final value, among those that
/// did not diverge.
struct Minimum {
  std::vector<double> x;             ///< The last iterate of the best run. Empty if all diverged.
  double value = 0;                  ///< The value at `x`, or NaN if all runs diverged.
  Status status = Status::diverged;  ///< The status of the best run.
  std::size_t best = 0;              ///< The index of the best run in `descents`.
  std::vector<Descent> descents;     ///< All runs. The first is from the given start.
};

/// Minimizes `function` by gradient descent from `start`, and from `options.restarts` random
/// starts. If `gradient` is empty, central differences approximate it. The callbacks run on the
/// calling thread, and their spans are valid only during the call. `monitor.progress` is not used.
///
/// A run that fails does not throw, so check `Minimum::status`. Throws `Error` if `start` is empty
/// or not finite, an option is out of range, or the gradient check fails. Throws `Interrupted` if
/// `monitor` cancels the call.
Minimum minimize(const ValueFunction& function, std::span<const double> start,
                 const GradientFunction& gradient = {}, const MinimizeOptions& options = {},
                 const Monitor& monitor = {});

}  // namespace gradfit
