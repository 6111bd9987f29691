#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/categories/level_elimination.hpp"
#include "solver/newton/hessian_approximation.hpp"

namespace gradfit::solver {

/// A basis of the directions that change no prediction: one vector per redundant parameter.
struct NullSpace {
  std::vector<Index> redundant_indices;
  DenseMatrix vectors;
};

/// A rank-revealing factorization of a Hessian, as accurate as a QR factorization of the rows.
///
/// Summing z zᵀ squares the condition number, so Cholesky is used only for the columns whose pivot
/// is above a threshold. Each other (near-dependent) column gives a candidate null direction, whose
/// curvature `determine_rank` measures on the rows. That distinguishes low curvature from exact
/// collinearity.
///
/// A Hessian that was summed by level is first reduced to its dense parameters.
///
/// Under softmax it solves in the subspace where each column's parameters sum to zero over the
/// classes. It fixes one class, which removes the shift invariance, and centers the result.
class HessianFactor {
 public:
  /// `point` must contain the Hessian, unless `grouped_hessian` is given. The `excluded` parameters
  /// stay fixed.
  HessianFactor(const Objective& objective, const Evaluation& point,
                const HessianApproximation& approximation, std::span<const Index> excluded,
                std::shared_ptr<const GroupedHessian> grouped_hessian = {});

  [[nodiscard]] bool has_near_dependent_columns() const { return !near_dependent_columns_.empty(); }

  /// Classifies each near-dependent column of an exact Hessian as independent or redundant, usually
  /// in one pass.
  void determine_rank(Objective& objective, const Evaluation& point);

  /// Applies the inverse Hessian to each column of `rhs`. `gap_tolerance` is as in
  /// `LevelElimination::solve`.
  [[nodiscard]] DenseMatrix solve(const DenseMatrix& rhs,
                                  std::optional<double> gap_tolerance = {}) const;
  /// Returns null unless the Hessian was summed by level. Its null space is then separate from
  /// `get_null_space`.
  [[nodiscard]] LevelElimination* get_levels() const { return levels_.get(); }
  [[nodiscard]] const NullSpace& get_null_space() const { return null_space_; }
  /// The smallest eigenvalue of the Hessian scaled to a unit diagonal; 0 if it had near-dependent
  /// columns.
  [[nodiscard]] double get_min_eigenvalue() const { return min_eigenvalue_; }

 private:
  /// Solves with `factor_`, for the dense parameters alone if there are levels.
  [[nodiscard]] DenseMatrix solve_dense(const DenseMatrix& rhs) const;
  void classify_candidates(SquareMatrix gram, Vector measured);

  ThreadPool& thread_pool_;
  Index output_count_;
  std::unique_ptr<LevelElimination> levels_;
  Vector curvature_noise_;  ///< Each parameter's curvature from rounding error alone.
  std::vector<Index> kept_indices_;
  Vector kept_scale_;
  linalg::Cholesky factor_;
  double min_eigenvalue_ = 0;

  std::vector<Index> near_dependent_columns_;
  DenseMatrix candidates_;  ///< One direction per near-dependent column.
  /// Candidates with curvature above the rounding noise, normalized to unit curvature and conjugate
  /// to all others.
  DenseMatrix low_curvature_directions_;
  NullSpace null_space_;
};

}  // namespace gradfit::solver
