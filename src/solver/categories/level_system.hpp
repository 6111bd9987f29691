#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "solver/categories/grouped_hessian.hpp"
#include "solver/categories/laplacian_factor.hpp"
#include "solver/newton/conjugate_gradients.hpp"

namespace gradfit::solver {

/// The penalized Hessian of the remaining levels after the exact elimination of the largest
/// category: a Schur complement R. Its preconditioner is the diagonal until conjugate gradients
/// (CG) prove slow, and then a `LaplacianFactor` for each category. Vectors are `LevelMatrix` rows
/// of a padded width.
class LevelSystem {
 public:
  /// It borrows `hessian`. Unless it `is_solved_alone`, it is part of a larger system that has the
  /// dense parameters, and that needs fewer products.
  LevelSystem(const Objective& objective, const GroupedHessian& hessian, bool is_solved_alone);

  /// Returns the right-hand side of R for one with the rows `eliminated` and `remaining`.
  [[nodiscard]] LevelMatrix reduce_rhs(const Eigen::Ref<const LevelMatrix>& eliminated,
                                       LevelMatrix remaining) const;
  /// Replaces the right-hand side `eliminated` with its solution, given that of the `remaining`.
  void back_substitute(const LevelMatrix& remaining, LevelMatrix& eliminated) const;

  /// Writes R `x` to `out`. Rows of fixed levels are unspecified.
  void multiply(const double* x, Index width, double* out);
  void precondition(const double* residual, Index width, double* out) const;

  /// Runs CG on `system`, which uses the two functions above on vectors of this `width`, until
  /// the squared residual norm is at most `compute_tolerance` of the decrease so far.
  CgState run_cg(const LinearSystem& system, Index width, Vector rhs,
                 const std::function<double(double)>& compute_tolerance);
  /// Solves R x = `rhs` until the squared residual norm of each column is at most its entry of
  /// `tolerances`. Returns x, and replaces `rhs` with the residual.
  LevelMatrix solve(LevelMatrix& rhs, const Vector& tolerances);

  /// Returns Σ r² / diagonal for each column of a right-hand side with the rows r in `eliminated`
  /// and `remaining`: the scale for its tolerance.
  [[nodiscard]] Vector compute_energies(const LevelMatrix& eliminated,
                                        const LevelMatrix& remaining) const;

  /// Returns a lower bound on the eigenvalues of R relative to `remaining_diagonal`.
  [[nodiscard]] double compute_min_relative_curvature() const;
  /// Returns the largest factor by which `ridge` increases the curvature of a penalized level, and
  /// so by which a step can underestimate the gap.
  [[nodiscard]] double compute_ridge_distortion() const;

  Vector inverse_pivots;       ///< Of the eliminated levels. 0 for a fixed level.
  Vector remaining_penalties;  ///< The L2 weights of the remaining levels, in original units.
  /// Of the remaining levels before the elimination, with the penalty. 0 for a fixed level.
  Vector remaining_diagonal;
  /// Disconnected and nested categories make R singular. This part of `remaining_diagonal` exceeds
  /// the rounding error of the sums, so R stays positive definite.
  Vector ridge;

 private:
  void compute_constant_energies();
  void build_factors();

  const GroupedHessian& hessian_;
  ThreadPool& thread_pool_;
  /// The term that the elimination subtracts, if storing it makes products cheaper.
  std::optional<CellMatrix> fill_;
  LevelMatrix scratch_;
  Vector inverse_diagonal_;  ///< Of R.
  /// For each remaining category, 1 / (vᵀ R v), where v is 1 on its levels. That direction has very
  /// little curvature, because the eliminated category compensates for it.
  std::vector<double> inverse_constant_energies_;
  std::vector<std::optional<LaplacianFactor>> factors_;
  double excess_cycles_ = 0;  ///< The cost so far that `factors_` would probably have saved.
};

}  // namespace gradfit::solver
