#pragma once

#include <span>
#include <vector>

#include "solver/objective.hpp"
#include "solver/proximal/lasso_subproblem.hpp"

namespace gradfit::solver {

/// The explicit Hessian of a working set, including the L2 penalty, and its factor on the support.
/// The exact Hessian of a quadratic loss is constant, so it is kept when the set changes, and only
/// the columns of new features are computed.
class WorkingSetHessian {
 public:
  /// Whether it was formed, and not invalidated since.
  [[nodiscard]] bool is_valid() const { return is_valid_; }
  void invalidate();
  /// Also discards the entries of a quadratic loss.
  void clear() { *this = {}; }

  /// Returns the fraction of the entries for `feature_ids` that `form` would have to compute.
  [[nodiscard]] double compute_missing_fraction(std::span<const std::size_t> feature_ids) const;
  /// Computes the Hessian of `objective` on `subset` at `theta`, as `spec` requests. `feature_ids`
  /// identify the features of `subset` between calls. `fallback_diagonal` replaces each diagonal
  /// entry that is zero.
  void form(Objective& objective, const Vector& theta, LossEvaluation spec,
            const FeatureSubset& subset, std::span<const std::size_t> feature_ids,
            const Vector& fallback_diagonal);
  /// Applies a BFGS update for `step`, unless `gradient_change` must be rounding error.
  void apply_secant_update(const Vector& step, const Vector& gradient_change,
                           ThreadPool& thread_pool);
  /// Calls `compute_lasso_step` with this Hessian and its factor.
  Vector solve(const LassoSubproblem& subproblem, DirectLassoSettings settings,
               ThreadPool& thread_pool);

 private:
  /// Returns the index in `matrix_` of each of `feature_ids` and of the intercept, or −1.
  [[nodiscard]] std::vector<Index> find_known_indices(
      std::span<const std::size_t> feature_ids) const;

  SquareMatrix matrix_;
  SupportFactor factor_;
  bool is_valid_ = false;
  /// The features of `matrix_` if its entries can be reused, and otherwise empty.
  std::vector<std::size_t> known_feature_ids_;
  Vector loss_diagonal_;      ///< The diagonal of `matrix_` without the penalty.
  Vector anchor_curvatures_;  ///< Under softmax, what makes `matrix_` nonsingular.
};

}  // namespace gradfit::solver
