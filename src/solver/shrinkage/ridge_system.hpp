#pragma once

#include <memory>

#include "solver/objective.hpp"
#include "solver/shrinkage/group_scales.hpp"

namespace gradfit::solver {

/// The minimum of a quadratic model of the loss plus ½ θᵀΛθ, where Λ is diagonal.
struct RidgeSolution {
  Vector step;                ///< From the point of the model.
  double step_curvature = 0;  ///< stepᵀ H step, without Λ.
  /// The diagonal of H (H + Λ)⁻¹, or an unbiased estimate of it.
  Vector effective_parameters;
};

/// Solves with H + Λ for many Λ, where H is the Hessian of an unpenalised objective.
class RidgeSystem {
 public:
  virtual ~RidgeSystem() = default;

  /// Returns the direct, the grouped or the iterative solver, whichever is cheapest. It borrows
  /// `objective` and `block`. The groups of smooth terms are too small for random probes, so
  /// `has_smooth_terms` prefers exact effective parameters for the features that are not levels.
  static std::unique_ptr<RidgeSystem> make(Objective& objective, const NumericBlock& block,
                                           bool has_smooth_terms);

  /// Returns the cycles of a direct solve for `parameter_count` parameters.
  static double estimate_direct_solve(std::size_t parameter_count);

  /// Whether `solve` computes the effective parameters exactly, instead of from random probes.
  [[nodiscard]] virtual bool is_direct() const { return false; }
  [[nodiscard]] virtual bool needs_passes() const { return false; }
  /// The sums that `set_point` needs.
  [[nodiscard]] virtual LossEvaluation get_evaluation_spec() const = 0;
  /// H is from now on the Hessian at `point`, which is borrowed until the next call.
  virtual void set_point(const Evaluation& point) = 0;
  /// `penalty` is the diagonal of Λ, and `gradient` that of the penalised model at its point. An
  /// iterative method stops within about `tolerance` of the minimum of twice the model.
  virtual RidgeSolution solve(const Vector& penalty, const Vector& gradient, double tolerance) = 0;
};

}  // namespace gradfit::solver
