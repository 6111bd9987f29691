#pragma once

#include <vector>

#include "solver/objective.hpp"

namespace gradfit::solver {

class UnpenalizedSolver;

/// Proximal Newton steps for many unpenalized levels and few penalized features. Eliminating the
/// unpenalized parameters leaves a small lasso subproblem on the Schur complement.
class SchurSteps {
 public:
  /// Whether `objective` has that structure.
  static bool is_applicable(const Objective& objective);

  /// It borrows both arguments, and `solver` must be that of `objective`.
  SchurSteps(Objective& objective, UnpenalizedSolver& solver);

  /// Returns the step at `point`, with `damping` for the row curvatures. A step of length 1
  /// produces exact zeros.
  Vector compute_direction(const Evaluation& point, double damping);
  /// Tracks how stale the Hessian is after the step between `from` and `to`.
  void record_step(const Point& from, const Point& to);
  /// Makes the next step use the Hessian at its own point.
  void invalidate_hessian() { is_stale_ = true; }

 private:
  void form_schur_complement();

  Objective& objective_;
  UnpenalizedSolver& solver_;
  std::vector<Index> penalized_indices_;
  /// For each penalized parameter, a unit step in it, with the change of the unpenalized parameters
  /// that minimizes the curvature.
  DenseMatrix directions_;
  SquareMatrix schur_complement_;  ///< Of the loss, without the L2 penalty.
  bool is_stale_ = true;
  double damping_ = 0;
  /// Sum of √(sᵀy) since the Hessian was formed, which is proportional to the typical margin
  /// change.
  double accumulated_margin_change_ = 0;
  double last_step_curvature_ = infinity;  ///< sᵀy of the last step.
};

}  // namespace gradfit::solver
