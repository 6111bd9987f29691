#pragma once

#include <memory>
#include <optional>

#include "solver/newton/hessian_approximation.hpp"
#include "solver/proximal/lasso_subproblem.hpp"
#include "solver/proximal/working_set_hessian.hpp"
#include "solver/proximal/working_set_policy.hpp"
#include "solver/unpenalized/schur_steps.hpp"

namespace gradfit::solver {

/// A step length below this increases the damping. Longer steps still make enough progress.
constexpr double short_step_length = 0.3;

/// How accurately a step must solve its subproblem, where an exact solution is expensive.
enum class StepAccuracy {
  continuation,  ///< The penalty changes after the step.
  inexact,       ///< The optimum is still several steps away.
  exact,
};

/// Computes proximal Newton steps on a working set of features. Selects the working set, and uses
/// the cost model to choose between its explicit Hessian and Hessian-vector products.
class ProximalSteps {
 public:
  explicit ProximalSteps(Objective& objective);

  /// Returns the sums to compute at the next iterate.
  [[nodiscard]] LossEvaluation get_evaluation_spec() const;
  /// Whether `SchurSteps` computes the steps, which then need no working set.
  [[nodiscard]] bool eliminates_levels() const { return schur_steps_.has_value(); }
  [[nodiscard]] bool needs_continuation() const {
    return policy_.needs_continuation() && !eliminates_levels();
  }
  /// Returns null if the objective has no unpenalized features.
  [[nodiscard]] UnpenalizedSolver* get_unpenalized_solver() const {
    return scope_.unpenalized_solver.get();
  }
  /// Returns the multiple of the L1 penalty that is exceeded by the gradients of as many features
  /// as the next working set holds.
  [[nodiscard]] double find_next_l1_multiplier(const Evaluation& point);
  /// Selects a new working set if the current one is stale at `point`. Returns whether it did.
  bool update_working_set(const Evaluation& point);
  /// Selects a working set for the next `penalty_count` penalties of a path. The gradient of
  /// `forecast` is the largest that is expected along them, relative to the current penalty.
  void select_path_working_set(const Evaluation& forecast, std::size_t penalty_count);
  [[nodiscard]] const FeatureSubset& get_working_set() const { return scope_.working_set; }
  /// Whether to take the next steps on a `RestrictedObjective` of the working set.
  [[nodiscard]] bool should_restrict() const;
  /// Until `end_restriction`, all points and directions are those of `restricted`, which must have
  /// the features of the working set. The set stays fixed meanwhile.
  void begin_restriction(Objective& restricted);
  void end_restriction();

  /// Returns the proximal Newton step at `point` within the working set. A step of length 1
  /// produces exact zeros.
  Vector compute_direction(const Evaluation& point, StepAccuracy accuracy = StepAccuracy::exact);
  /// Adapts the damping to the `length` that the line search accepted, which is 0 if it failed.
  void record_step_length(double length);
  /// Applies a BFGS update for the step between `from` and `to`, and tracks how stale the Hessian
  /// is.
  void update_hessian(const Point& from, const Point& to);
  /// Resets the state that depends on the penalty.
  void handle_penalty_change(bool has_l2_changed);
  /// Makes all further steps as accurate as possible.
  void use_exact_hessian();
  /// Whether the approximate steps so far have cost as much as exact ones would have.
  [[nodiscard]] bool has_exceeded_factorization_cost() const;
  /// Reduces the damping of a classifier whose loss at `point` is far below the null loss. Meant
  /// for fits that take many steps.
  void rescale_damping(const Evaluation& point);
  /// Returns the cost of computing a direction from a new Hessian, in passes.
  [[nodiscard]] double estimate_direction_pass_count() const;
  /// Whether the cost of a step is negligible.
  [[nodiscard]] bool is_step_cheap() const;

 private:
  /// The state that is indexed by the parameters of one objective.
  struct Scope {
    Objective* objective;
    FeatureSubset working_set = {};
    JacobiPreconditioner diagonal = {};
    std::shared_ptr<UnpenalizedSolver> unpenalized_solver = {};
  };

  [[nodiscard]] Objective& get_objective() const { return *scope_.objective; }
  /// Counts the passes on restricted objectives too.
  [[nodiscard]] double get_pass_count() const;
  /// Returns the features of the working set, as indices of the full objective.
  [[nodiscard]] std::span<const std::size_t> get_feature_ids() const;
  void initialize_diagonal(const Evaluation& point);
  WorkingSetCandidates find_candidates(const Evaluation& point);
  void set_working_set(FeatureSubset subset);
  /// Returns the cycles to sum and factor the working set's Hessian, net of the known entries.
  [[nodiscard]] double estimate_hessian(const HessianApproximation& approximation) const;
  /// Returns the row fraction and the precision with which an explicit Hessian is cheapest.
  [[nodiscard]] HessianApproximation choose_explicit_approximation(StepAccuracy accuracy) const;
  /// Returns the expected cycles of one step from Hessian-vector products.
  [[nodiscard]] double estimate_matrix_free_step(StepAccuracy accuracy) const;
  /// Returns how to form the Hessian, or `std::nullopt` if Hessian-vector products are cheaper.
  [[nodiscard]] std::optional<HessianApproximation> choose_approximation(
      StepAccuracy accuracy) const;
  /// Whether the Hessian must be formed again. After slow progress, also enlarges the row sample.
  [[nodiscard]] bool is_hessian_stale(const Evaluation& point);
  /// Whether a factorisation costs more than a few steps with an existing factor.
  [[nodiscard]] bool is_factor_expensive() const;
  void update_damping(double length);
  void form_hessian(const Evaluation& point);
  /// Returns the sums that Hessian-vector products at `point` need, and refreshes the diagonal when
  /// due. Takes one pass, unless `point` has them already.
  [[nodiscard]] LossEvaluation::Result prepare_products(const Evaluation& point);
  /// Whether copying the working set's columns saves enough time to justify the memory, of which
  /// sparse columns need less.
  [[nodiscard]] bool should_copy_columns() const;
  /// Returns the Hessian-vector product on the working set. `base` holds the result of
  /// `prepare_products`.
  HessianOperator make_hessian_product(const Evaluation& base);
  /// Solves `subproblem` by orthant CG, and adapts the CG damping and the preconditioner. `value`
  /// is the current objective value.
  Vector solve_matrix_free(const Evaluation& base, double value, const LassoSubproblem& subproblem);

  Scope scope_;
  std::optional<Scope> full_scope_;   ///< Holds the previous `scope_` during a restriction.
  double restricted_pass_count_ = 0;  ///< Of the restrictions that have ended.
  const CostModel& costs_;
  double initial_pass_count_;  ///< When the current penalty was set.
  WorkingSetPolicy policy_;
  std::optional<SchurSteps> schur_steps_;
  double pass_count_at_diagonal_ = 0;
  std::size_t penalties_per_working_set_ = 1;
  Shape working_set_shape_;
  /// Levenberg-Marquardt-style extra curvature. It stays 0 unless the line search shortens steps.
  double damping_ = 0;
  double resumed_damping_ = 0.1;  ///< What a short step raises a damping of 0 to.
  double min_damping_ = 1e-6;     ///< A lower damping is dropped.
  double damping_scale_ = 1;

  std::optional<HessianApproximation> approximation_;  ///< Empty in matrix-free mode.
  WorkingSetHessian hessian_;
  double pass_count_at_hessian_ = 0;
  double min_row_fraction_ = 0;          ///< Grows when a row sample proves too small.
  bool allows_single_precision_ = true;  ///< Until it proves too inaccurate.
  /// Sum of √(sᵀy) since the Hessian was formed, which is proportional to the typical margin
  /// change.
  double accumulated_margin_change_ = 0;
  double last_step_curvature_ = 0;  ///< sᵀy of the last step.
  bool is_progress_slow_ = false;
  bool uses_exact_hessian_ = false;

  double product_cost_ = 0;  ///< Moving average per step, in CPU cycles.
  double cg_damping_ = 0.1;
  bool uses_woodbury_ = false;
  bool has_shortened_step_ = false;  ///< By the line search, or by clipping signs.
};

}  // namespace gradfit::solver
