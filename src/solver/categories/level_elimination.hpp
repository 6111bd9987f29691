#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "solver/objective.hpp"

namespace gradfit::solver {

class LevelSystem;
struct LevelNullSpace;

/// Reduces a system with a `GroupedHessian` plus the L2 penalty to one in the dense parameters.
///
/// If it is exact, it eliminates all levels, which takes an iterative solve per dense parameter
/// and reveals whether the levels determine a numeric feature. Otherwise it eliminates only the
/// largest category, and each solve iterates on the remaining levels and the dense parameters
/// together, which needs a penalty.
class LevelElimination {
 public:
  /// Applies the inverse of `get_schur_complement()` to each column.
  using DenseSolver = std::function<DenseMatrix(const DenseMatrix&)>;

  LevelElimination(const Objective& objective, std::shared_ptr<const GroupedHessian> hessian,
                   bool is_exact);
  ~LevelElimination();
  LevelElimination(const LevelElimination&) = delete;
  LevelElimination& operator=(const LevelElimination&) = delete;

  [[nodiscard]] const std::shared_ptr<const GroupedHessian>& get_hessian() const {
    return hessian_;
  }
  /// The index of each dense parameter among all parameters.
  [[nodiscard]] std::span<const Index> get_dense_indices() const;
  /// The penalized Hessian of the dense parameters after the elimination.
  [[nodiscard]] const SquareMatrix& get_schur_complement() const { return schur_complement_; }
  /// The diagonal of the loss's Hessian, for all parameters.
  [[nodiscard]] Vector compute_loss_diagonal() const;
  /// As in `LevelSystem`.
  [[nodiscard]] double compute_ridge_distortion() const;

  /// Applies the inverse Hessian to each column of `rhs`. A `gap_tolerance` marks `rhs` as a
  /// gradient, whose solution needs only the accuracy of a Newton step.
  DenseMatrix solve(const DenseMatrix& rhs, const DenseSolver& solve_dense,
                    std::optional<double> gap_tolerance);
  /// Returns `dense_directions` with the changes of the levels that minimize their curvature. The
  /// elimination must be exact.
  [[nodiscard]] DenseMatrix complete_directions(const DenseMatrix& dense_directions) const;
  /// Returns the directions of the levels alone that have no curvature. Levels with a positive
  /// entry in `l2_weights`, which may be empty, are not part of any.
  LevelNullSpace find_null_space(const Vector& l2_weights = {});

 private:
  struct Reduced;

  /// Solves `reduced` in place by one CG run per column, to `compute_tolerance` of the decrease.
  void solve_jointly(Reduced& reduced, const DenseSolver& solve_dense,
                     const std::function<double(Index, double)>& compute_tolerance);
  /// Returns all parameters, given the solution in `reduced` and the eliminated right-hand side.
  [[nodiscard]] DenseMatrix expand_solution(Reduced reduced) const;

  std::shared_ptr<const GroupedHessian> hessian_;
  std::unique_ptr<LevelSystem> system_;
  ThreadPool& thread_pool_;
  bool is_exact_;
  bool is_quadratic_;
  bool has_intercept_;
  SquareMatrix schur_complement_;
  DenseMatrix coupling_;         ///< Of the remaining levels with the dense parameters.
  DenseMatrix solved_coupling_;  ///< R⁻¹ `coupling_`, if the elimination is exact.
};

}  // namespace gradfit::solver
