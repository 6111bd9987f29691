#pragma once

#include <algorithm>
#include <cmath>

#include "solver/objective.hpp"

namespace gradfit::solver {

class UnpenalizedSolver;

/// The gradient with respect to centred columns, which is the gradient at the optimal intercept.
class CenteredGradient {
 public:
  CenteredGradient(const Objective& objective, const Evaluation& point)
      : gradient_(point.gradient.data()),
        mean_(objective.has_intercept() ? objective.get_parameterization().mean.data() : nullptr),
        output_count_(objective.get_output_count()),
        feature_count_(objective.size() / output_count_ - 1) {}

  double operator()(Index column, Index output) const {
    const double partial = gradient_[column * output_count_ + output];
    if (mean_ == nullptr || column == feature_count_) return partial;
    return partial - mean_[column] * gradient_[feature_count_ * output_count_ + output];
  }

 private:
  const double* gradient_;
  const double* mean_;
  Index output_count_;
  Index feature_count_;
};

/// Two upper bounds on the objective minus its minimum. Each is the duality gap to a dual point
/// built from the per-row loss derivatives.
struct DualityGap {
  /// The dual point is scaled down until no gradient entry exceeds its L1 penalty. Linear in the
  /// gradient error.
  double rescaled = 0;
  /// The dual point is not scaled; the convex conjugate of the L2 penalty accounts for the excess.
  /// Quadratic in the gradient error.
  double l2_conjugate = 0;

  [[nodiscard]] double get_min() const { return std::min(rescaled, l2_conjugate); }
};

/// Computes the duality gap at `point`, which must include `LossEvaluation::Result::pearson`.
/// The dual point must be orthogonal to the unpenalized features. If there are any, `unpenalized`
/// projects it, which takes passes; if that is null, the result is only an estimate.
DualityGap compute_duality_gap(const Objective& objective, const Evaluation& point,
                               UnpenalizedSolver* unpenalized = nullptr);

/// Computes the duality gap from the loss derivatives linearised at `point.theta + step`, even if
/// `step` is too small to change `theta` in double precision. A small penalty needs this, because
/// rounding the coefficients alone violates its optimality condition. Takes two or three passes.
/// `unpenalized` is as above.
double compute_gap_after_step(Objective& objective, const Evaluation& point, const Vector& step,
                              UnpenalizedSolver* unpenalized);

/// Returns the subgradient of minimum magnitude for one parameter. `gradient` is that of the smooth
/// part of the objective.
inline double compute_min_norm_subgradient(double theta, double gradient, double l1) {
  if (theta != 0) return gradient + std::copysign(l1, theta);
  return soft_threshold(gradient, l1);
}

}  // namespace gradfit::solver
