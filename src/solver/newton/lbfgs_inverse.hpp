#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "solver/newton/common_factors.hpp"
#include "solver/newton/damping_controller.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/hessian_factor.hpp"
#include "solver/newton/inverse_hessian.hpp"
#include "solver/newton/secant_history.hpp"

namespace gradfit::solver {

/// L-BFGS whose initial matrix is the Cholesky-factored Hessian of all rows or of a sample.
/// Directly after a rebuild on all rows, its step is the Newton step.
class LbfgsInverse : public InverseHessian {
 public:
  /// With `common_factors`, their preconditioner is the initial matrix. It could miss a direction
  /// of low curvature, so the factored sample still estimates the gap.
  LbfgsInverse(Objective& objective, const HessianApproximation& approximation,
               std::optional<CommonFactors> common_factors = {})
      : objective_(objective),
        approximation_(approximation),
        common_factors_(std::move(common_factors)) {}

  [[nodiscard]] LossEvaluation make_evaluation_spec(
      std::span<const double> curvatures) const override;
  bool rebuild(Evaluation& point) override;
  [[nodiscard]] bool can_improve() const override {
    return damping_controller_.get_damping() > 0 || is_factor_damped_;
  }
  void record_step_length(double length) override;
  bool reset_damping() override;
  bool update_penalty(const Evaluation& point) override;
  [[nodiscard]] double estimate_rebuild_cost() const override;
  void add_secant_pair(const Point& from, const Point& to) override;
  NewtonStep compute_step(const Evaluation& point, double gap_tolerance) override;
  Collinearity find_collinearity(const Evaluation& point) override;
  [[nodiscard]] bool has_vanished_curvature() const override { return has_vanished_curvature_; }
  [[nodiscard]] double get_min_eigenvalue() const override { return factor_->get_min_eigenvalue(); }

 private:
  /// Sums the Hessian of all rows at a point where they have equal curvature.
  [[nodiscard]] Evaluation evaluate_origin() const;
  /// Factors the Hessian in `point`, and determines its rank if it is exact.
  [[nodiscard]] std::unique_ptr<HessianFactor> make_factor(Objective& objective,
                                                           const Evaluation& point) const;

  Objective& objective_;
  HessianApproximation approximation_;
  std::unique_ptr<HessianFactor> factor_;
  std::optional<CommonFactors> common_factors_;
  std::optional<WoodburyPreconditioner> low_rank_;  ///< Built from `common_factors_`.
  SecantHistory secant_pairs_{20};                  ///< More than the usual steps between rebuilds.
  double rank_test_curvature_ = 0;  ///< Total row curvature at the rank test; 0 before it.
  NullSpace null_space_;
  bool has_vanished_curvature_ = false;
  DampingController damping_controller_;
  bool is_factor_damped_ = false;
};

}  // namespace gradfit::solver
