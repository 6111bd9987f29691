#pragma once

#include <memory>
#include <optional>

#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/inverse_hessian.hpp"

namespace gradfit::solver {

/// Selects the inverse Hessian. The levels, from cheapest to most accurate, are Newton-CG, L-BFGS
/// with the factored Hessian of increasingly large samples, and the exact Hessian (all rows, double
/// precision). A cost model selects the initial level. A table with many levels has its own two:
/// the inexact and the exact `Grouping`.
class HessianStrategy {
 public:
  /// `requires_exact` starts at the exact Hessian, for a caller that needs it anyway.
  HessianStrategy(Objective& objective, bool requires_exact);

  InverseHessian& get_inverse() { return *inverse_; }
  [[nodiscard]] bool is_iterative() const { return !approximation_; }
  [[nodiscard]] bool is_exact() const { return approximation_ && approximation_->is_exact(); }
  [[nodiscard]] bool is_grouped() const {
    return approximation_ && approximation_->grouping != Grouping::none;
  }
  [[nodiscard]] bool has_all_rows() const {
    return approximation_ && approximation_->row_fraction == 1;
  }
  /// Whether the cost of the exact Hessian is negligible.
  [[nodiscard]] bool is_exact_hessian_cheap() const;
  /// Whether CG has already cost more than a factorization would.
  [[nodiscard]] bool has_exceeded_factorization_cost() const;

  /// Each returns false if there is no higher level. Otherwise the new inverse needs a rebuild.
  bool escalate_one_level();
  bool escalate_to_exact();
  /// Replaces a Hessian that is summed by level.
  bool stop_grouping();
  /// For a factor with near-dependent columns: switches from single to double precision, or else to
  /// the exact Hessian.
  bool increase_accuracy();

 private:
  [[nodiscard]] bool can_factor() const;
  /// Only a factorization distinguishes very low curvature from collinearity, which matters without
  /// an L2 penalty.
  [[nodiscard]] bool needs_rank() const;
  [[nodiscard]] bool should_group() const;
  void choose_ungrouped_inverse();
  [[nodiscard]] HessianApproximation choose_initial_approximation() const;
  [[nodiscard]] double estimate_factorization_passes() const;
  /// Starts with a smaller sample than `approximation` and `CommonFactors`, if that costs less.
  bool try_common_factors(const HessianApproximation& approximation);
  bool set_approximation(const HessianApproximation& approximation);

  Objective& objective_;
  double first_pass_;
  std::optional<HessianApproximation> approximation_;  ///< Empty for Newton-CG.
  std::unique_ptr<InverseHessian> inverse_;
};

}  // namespace gradfit::solver
