#pragma once

#include <cstdint>
#include <optional>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// Returns the maximum second derivative of the loss of one row. Under a log link it is unbounded,
/// so this returns its maximum between a margin of 0 and the largest target.
double estimate_max_loss_curvature(const LossSpec& loss_spec, const ColumnSummary& target);

/// Adapts an `Objective` to batch gradient descent.
///
/// For the squared loss, if that is cheaper, it forms XᵀX once and works in its eigenbasis.
/// Gradient descent is invariant under rotation, and in this basis a step costs one multiplication
/// per parameter. An L1 penalty is not invariant, so with one it multiplies by XᵀX instead.
class RegressionFunction : public DifferentiableFunction {
 public:
  /// With `centers_columns`, it implicitly subtracts the means that the column scaling leaves in
  /// sparse columns. `max_step_count` decides whether forming XᵀX is cheaper.
  RegressionFunction(Objective& objective, bool centers_columns, std::int64_t max_step_count);

  void evaluate(Point& point) override;
  double get_lipschitz_constant() override;
  [[nodiscard]] bool is_quadratic() const override { return objective_.is_quadratic(); }
  [[nodiscard]] const Vector& get_l1_weights() const override {
    return objective_.get_l1_weights();
  }

  /// Converts parameters of the centred columns to this function's parameters.
  [[nodiscard]] Vector rotate_to_eigenbasis(const Vector& theta) const;
  /// Convert between this function's parameters and those of the objective.
  [[nodiscard]] Vector from_scaled_units(Vector theta) const;
  [[nodiscard]] Vector to_scaled_units(const Vector& theta) const;

 private:
  /// Converts a gradient of the objective to one with respect to the centred columns.
  [[nodiscard]] Vector center_gradient(const Vector& gradient) const;
  void form_hessian();
  /// Switches to the eigenbasis of the Hessian, unless the column scales differ too much.
  void diagonalize();
  /// Evaluates `point` with a pass over the rows, not from the Hessian.
  void evaluate_on_rows(Point& point);

  Objective& objective_;
  Vector center_;              ///< The mean of each column; empty without implicit centring.
  SquareMatrix hessian_;       ///< Empty unless it is formed.
  SquareMatrix eigenvectors_;  ///< Empty unless the Hessian is diagonalised.
  Vector eigenvalues_;
  Vector origin_gradient_;
  Point reference_point_;  ///< The last point that was evaluated on the rows.
  std::optional<double> max_curvature_;
};

}  // namespace gradfit::solver
