#pragma once

#include "core/interval.hpp"
#include "solver/objective.hpp"
#include "solver/proximal/support_factor.hpp"

namespace gradfit::solver {

/// XᵀX, Xᵀy and yᵀy of a set of rows, from one pass. They determine the squared loss at any
/// `theta`, and can be added across row sets that have the same column scaling.
class SufficientStatistics {
 public:
  SufficientStatistics() = default;
  SufficientStatistics(Dataset& data, const ColumnScaling& scaling);

  void add(const SufficientStatistics& other);
  /// The total row weight times the scaling's `weight_scale`.
  [[nodiscard]] double get_weight_fraction() const { return weight_; }
  /// Returns the mean loss and its gradient at `theta`, without any penalty.
  [[nodiscard]] Evaluation evaluate(const Vector& theta) const;
  /// Moves `theta` to the optimum under the penalty of `parameterization`. `bounds` may only
  /// constrain signs. `factor` may be kept between calls. The result is then approximate if the L2
  /// penalty has changed.
  void minimize(const Parameterization& parameterization, std::span<const Interval> bounds,
                Vector& theta, ThreadPool& thread_pool, SupportFactor* factor = nullptr);

 private:
  [[nodiscard]] Vector multiply_hessian(const Vector& theta) const;

  // Sums over the rows, not means, at theta = 0.
  double weight_ = 0;
  double loss_ = 0;
  Vector gradient_;
  SquareMatrix hessian_;
};

}  // namespace gradfit::solver
