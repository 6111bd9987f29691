#pragma once

#include <memory>
#include <optional>

#include "solver/newton/hessian_factor.hpp"
#include "solver/objective.hpp"
#include "solver/proximal/support_factor.hpp"

namespace gradfit::solver {

/// Whether the unpenalized features include so many levels that their Hessian should be summed by
/// level.
bool has_many_unpenalized_levels(const Objective& objective);

/// Solves linear systems with the block of the Hessian that belongs to the intercept and the
/// unpenalized features. It eliminates levels, factors the block, or uses conjugate gradients,
/// depending on its size. The block may be singular.
class UnpenalizedSolver {
 public:
  /// It borrows `objective`, which must have unpenalized features.
  explicit UnpenalizedSolver(Objective& objective);

  /// Makes `theta` the point of the Hessian, whose row curvatures get `damping`.
  void set_point(const Vector& theta, double damping = 0);
  /// That point, for Hessian products.
  [[nodiscard]] const Evaluation& get_point() const { return point_; }

  /// Applies the inverse of the block to each column of `rhs`. The penalized parameters are ignored
  /// in `rhs`, and are 0 in the result.
  [[nodiscard]] DenseMatrix solve(const DenseMatrix& rhs) const;
  /// Replaces `gradient` with its linearization after the Newton step s of the block, and returns
  /// sᵀHs. It takes one pass.
  double eliminate_gradient(Vector& gradient) const;

 private:
  /// Returns false if the sums exceed the memory budget.
  bool factor_by_level(double damping);
  void factor_dense(double damping);
  [[nodiscard]] Vector solve_iteratively(const Vector& rhs) const;

  Objective& objective_;
  FeatureSubset subset_;
  Evaluation point_;
  double damping_ = 0;
  std::unique_ptr<HessianFactor> level_factor_;
  std::optional<SupportFactor> dense_factor_;
};

}  // namespace gradfit::solver
