#pragma once

#include <optional>
#include <vector>

#include "solver/newton/block_jacobi_preconditioner.hpp"
#include "solver/newton/conjugate_gradients.hpp"
#include "solver/newton/damping_controller.hpp"
#include "solver/newton/inverse_hessian.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/newton/nystrom_approximation.hpp"
#include "solver/newton/secant_history.hpp"
#include "solver/newton/shared_covariance_preconditioner.hpp"
#include "solver/newton/woodbury_preconditioner.hpp"

namespace gradfit::solver {

/// Newton-CG, with one pass per CG iteration. It starts with a Jacobi preconditioner, and switches
/// to a shared-covariance, block-Jacobi or Woodbury one once the passes spent justify the cost. For
/// dense data with more rows than columns, the first iterations build a Nyström preconditioner.
///
/// Under softmax with an L2 penalty, the Hessian products and the early gradients use single
/// precision. While the shared-covariance preconditioner alone converges fast, L-BFGS steps replace
/// the CG solves. Only a double-precision gradient then certifies convergence.
class NewtonCgInverse : public InverseHessian {
 public:
  /// `max_passes` limits the iterations of each CG solve.
  NewtonCgInverse(Objective& objective, double max_passes);

  [[nodiscard]] LossEvaluation make_evaluation_spec(
      std::span<const double> curvatures) const override;
  bool rebuild(Evaluation& point) override;
  [[nodiscard]] bool can_improve() const override { return choose_woodbury_row_count() > 0; }
  [[nodiscard]] double estimate_rebuild_cost() const override { return 0; }
  void record_step_length(double length) override;
  bool increase_precision() override;
  bool update_penalty(const Evaluation& point) override;
  void add_secant_pair(const Point& /*from*/, const Point& /*to*/) override {}
  NewtonStep compute_step(const Evaluation& point, double gap_tolerance) override;
  Collinearity find_collinearity(const Evaluation& point) override;
  [[nodiscard]] bool has_vanished_curvature() const override { return false; }
  [[nodiscard]] double get_min_eigenvalue() const override { return 1; }

 private:
  /// Rebuilds the Jacobi preconditioner and the Hessian's lower bound at `point`.
  void rebuild_diagonal(const Evaluation& point);
  [[nodiscard]] double compute_cycles_since(double pass) const;
  [[nodiscard]] bool is_block_jacobi_due() const;
  [[nodiscard]] bool is_shared_covariance_due() const;
  /// The L-BFGS step at `point`, whose gap is at most `bound`. Ends such steps if they are slow.
  NewtonStep compute_lbfgs_step(const Evaluation& point, double bound, double gap_tolerance);
  /// Solves the Newton system at `point` as accurately as the distance to the optimum warrants.
  CgState solve_newton_system(const Evaluation& point, double gap_tolerance);
  /// The row count for a new Woodbury preconditioner, or 0 if none is due.
  [[nodiscard]] std::size_t choose_woodbury_row_count() const;
  /// Runs the first CG iterations of a step, and builds `woodbury_` from their directions.
  CgState build_nystrom_preconditioner(const Evaluation& point, double gap_tolerance);
  bool should_restart(const CgState& state, std::span<const double> residual_history,
                      double gap_tolerance);
  /// The Newton system at `point`. A null `inverse_diagonal` selects the best available
  /// preconditioner.
  LinearSystem make_linear_system(const Evaluation& point, const Vector* inverse_diagonal);
  [[nodiscard]] double bound_remaining_decrease(const CgState& state) const;

  Objective& objective_;
  double max_passes_;
  std::optional<HessianApproximation> block_approximation_;
  std::optional<HessianApproximation> covariance_approximation_;

  DampingController damping_controller_;
  JacobiPreconditioner jacobi_;
  Vector inverse_diagonal_;
  double diagonal_pass_ = 0;  ///< The pass count when `jacobi_` was built.
  std::optional<BlockJacobiPreconditioner> block_jacobi_;
  std::optional<SharedCovariancePreconditioner> shared_covariance_;
  std::optional<WoodburyPreconditioner> woodbury_;
  std::size_t woodbury_row_count_ = 0;
  bool should_build_nystrom_;
  double predicted_saved_passes_ = 0;  ///< Passes that a better preconditioner should save.
  Vector row_metric_;                  ///< Empty if a Woodbury preconditioner cannot help.
  double factor_pass_;                 ///< The pass count at the last preconditioner factorization.

  Vector inverse_bound_;            ///< Inverse of a diagonal lower bound on the centered Hessian.
  bool is_bound_certified_ = true;  ///< Whether that bound follows from the L2 penalty alone.

  bool uses_single_precision_;
  int unverified_solve_count_ = 0;  ///< Single-precision solves that ended below the tolerance.
  bool may_next_point_be_final_ = false;
  bool are_class_means_stale_ = true;  ///< Whether the last step changed the curvatures much.
  double last_iteration_count_ = 0;    ///< Of the last CG solve.

  /// The state of the initial L-BFGS steps.
  struct LbfgsPhase {
    SecantHistory history{8};  ///< More pairs cost more than they save.
    Point last_point = {};
    std::vector<double> gaps = {};
    double last_bound = 0;
    double last_scale = 1;  ///< Of the preconditioner.
  };
  std::optional<LbfgsPhase> lbfgs_phase_;
};

}  // namespace gradfit::solver
