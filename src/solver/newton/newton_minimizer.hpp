#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/interval.hpp"
#include "gradfit/report.hpp"
#include "solver/newton/stagnation_detector.hpp"
#include "solver/objective.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

/// Settings shared by the Newton, proximal Newton and active-set minimizers.
struct MinimizerSettings {
  double tolerance = default_tolerance;  ///< The relative gap to reach.
  std::int64_t max_iterations = 0;
  /// Stop at the first gap below `tolerance` without verifying it. Sufficient for a start point.
  bool skips_verification = false;
  bool returns_hessian = false;  ///< Return the exact Hessian in `MinimizerResult`.
  Monitor monitor = {};
  PathRecorder* path_recorder = nullptr;
  std::span<const Interval> bounds = {};  ///< One per coefficient. Empty if unbounded.
  /// If set, it is called with each result and may return another penalty of the same kind. The
  /// minimizer then continues to that optimum, reusing its state.
  std::function<std::optional<Penalty>(const Vector& theta, const Report&)> get_next_penalty = {};
  /// Optional: what `get_next_penalty` will return, in order, for as long as it returns a penalty.
  std::span<const Penalty> later_penalties = {};
  /// For `minimize_smooth`, the sums at the start point in the objective's scaling, to move from.
  KnownHessian* known_hessian = nullptr;
};

/// The initial parameters of a minimizer.
struct StartPoint {
  Vector theta;
  std::vector<double> curvatures;  ///< The approximate total row curvature at `theta`, per output.
};

struct MinimizerResult {
  Evaluation point;
  Report report;
  AlignedVector<double> hessian;  ///< Only for a quadratic loss, if it was summed over all rows.
  /// If there is no finite optimum, a direction along which the loss decreases without a minimum.
  Vector recession_direction = {};
  std::size_t separated_row_count = 0;  ///< The rows whose loss decreases along it.
};

/// The state and bookkeeping that the Newton, proximal Newton and active-set minimizers share.
class Minimizer {
 public:
  Minimizer(Objective& objective, const MinimizerSettings& settings)
      : objective_(objective), settings_(settings) {}

 protected:
  /// Records the current point as iteration 0 of the path, if there is a path recorder.
  void record_start() const;
  /// Moves to `point`, and counts one iteration. The history, the path and the progress monitor get
  /// its value minus `excess_penalty`.
  void accept_point(Evaluation point, double excess_penalty = 0);
  /// The denominator of the relative gap at the current point.
  [[nodiscard]] double get_gap_scale() const { return objective_.get_gap_scale(current_.value); }
  [[nodiscard]] bool is_at_iteration_limit() const {
    return report_.iterations >= settings_.max_iterations;
  }

  /// Each of these sets the message, and returns `Status::stalled`.
  Status report_stall(const Diagnostic& message);
  Status report_iteration_limit();
  Status report_overflow();
  Status report_no_progress(const Diagnostic& penalty_option);

  Objective& objective_;
  const MinimizerSettings& settings_;
  Evaluation current_;
  Report report_;
  StagnationDetector stagnation_detector_;
};

/// Minimizes a smooth, unconstrained `objective` by Newton's method, L-BFGS or Newton-CG, as
/// `HessianStrategy` selects. On failure, the result's `report` gives the reason.
MinimizerResult minimize_smooth(Objective& objective, const StartPoint& start,
                                const MinimizerSettings& settings);

}  // namespace gradfit::solver
