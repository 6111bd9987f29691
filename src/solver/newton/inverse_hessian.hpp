#pragma once

#include "solver/newton/least_norm.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

/// A Newton or quasi-Newton search direction.
struct NewtonStep {
  Vector direction;
  double gap = 0;             ///< The estimated objective value minus the optimum.
  bool is_certified = false;  ///< Whether the L2 penalty proves `gap`, so it needs no verification.
  /// Whether `LevelSystem::compute_ridge_distortion` may have made the step far too short.
  bool is_distorted = false;
};

/// An approximation of the inverse Hessian, which converts a gradient to a Newton-type step.
class InverseHessian {
 public:
  virtual ~InverseHessian() = default;

  /// The sums that `rebuild` needs. `curvatures` is a recent total row curvature per output.
  [[nodiscard]] virtual LossEvaluation make_evaluation_spec(
      std::span<const double> curvatures) const = 0;
  /// Rebuilds from the sums in `point`, possibly moving them out. Returns false if they are too
  /// inaccurate to use.
  virtual bool rebuild(Evaluation& point) = 0;
  /// Whether a rebuild would help even though the Hessian has not changed.
  [[nodiscard]] virtual bool can_improve() const { return false; }
  /// The CPU cycles of a rebuild, in addition to the gradient pass that computes its sums.
  [[nodiscard]] virtual double estimate_rebuild_cost() const = 0;
  /// Records the fraction of the last step that the line search accepted.
  virtual void record_step_length(double /*length*/) {}
  /// Sets the damping to 0. Returns true if the current Hessian is damped: it then underestimates
  /// the gap and needs a rebuild.
  virtual bool reset_damping() { return false; }
  /// Stops using the shortcuts that cannot verify convergence, such as single-precision passes.
  /// Returns false if it used none, and otherwise needs a rebuild.
  virtual bool increase_precision() { return false; }
  /// Updates the approximation after a change of the L2 penalty. Returns false if it needs a
  /// rebuild.
  virtual bool update_penalty(const Evaluation& /*point*/) { return false; }
  /// Quasi-Newton update for a step taken without a rebuild.
  virtual void add_secant_pair(const Point& from, const Point& to) = 0;

  /// Computes the step at `point`. A returned gap below `gap_tolerance` has been verified as
  /// accurately as this method can.
  virtual NewtonStep compute_step(const Evaluation& point, double gap_tolerance) = 0;
  /// Finds the collinear features and, if possible, the minimum-norm equivalent of `point.theta`.
  virtual Collinearity find_collinearity(const Evaluation& point) = 0;
  /// Whether the curvature has vanished along a direction that does change predictions.
  [[nodiscard]] virtual bool has_vanished_curvature() const = 0;
  /// The smallest eigenvalue of the Hessian scaled to a unit diagonal, or 1 if unknown.
  [[nodiscard]] virtual double get_min_eigenvalue() const = 0;
};

}  // namespace gradfit::solver
