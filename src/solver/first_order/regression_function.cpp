#include "solver/first_order/regression_function.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "reduction/cost_model.hpp"
#include "solver/first_order/lanczos.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {

RegressionFunction::RegressionFunction(Objective& objective, bool centers_columns,
                                       std::int64_t max_step_count)
    : objective_(objective) {
  const Shape& shape = objective.get_shape();
  if (centers_columns && shape.is_sparse && objective.has_intercept())
    center_ = objective.get_parameterization().remaining_shift;

  // A tolerance may end the run long before its limit.
  constexpr std::int64_t typical_step_count = 100;
  constexpr Index max_parameter_count = 300;  // More could not be interrupted within 0.1 s.
  const double eigenvector_cycles = 3 * std::pow(static_cast<double>(objective.size()), 3);
  const double saved_cycles = static_cast<double>(std::min(max_step_count, typical_step_count)) *
                              objective_.estimate_pass();
  if (objective.is_quadratic() && objective.size() <= max_parameter_count &&
      saved_cycles > objective_.get_dataset().estimate_hessian() + eigenvector_cycles)
    form_hessian();
}

void RegressionFunction::form_hessian() {
  const Evaluation origin =
      objective_.evaluate(Vector::Zero(objective_.size()), {.hessian = HessianSpec()});
  SquareMatrix hessian = origin.get_loss_hessian().selfadjointView<Eigen::Lower>();
  hessian.diagonal() += objective_.get_l2_weights();
  for (int side = 0; side < 2; ++side) {
    for (auto column : hessian.colwise()) column = center_gradient(column);
    hessian.transposeInPlace();
  }
  if (!hessian.allFinite()) return;
  hessian_ = std::move(hessian);
  if (!objective_.has_l1()) diagonalize();
  origin_gradient_ = rotate_to_eigenbasis(center_gradient(origin.gradient));
  reference_point_ = {origin.theta, origin.value, origin_gradient_};
}

void RegressionFunction::diagonalize() {
  // Rotation spreads each parameter's rounding error to all others, which would dominate columns of
  // small scale.
  constexpr double max_diagonal_ratio = 1e8;
  const auto diagonal = hessian_.diagonal().array();
  if ((diagonal > 0 && max_diagonal_ratio * diagonal < diagonal.maxCoeff()).any()) return;
  const Eigen::SelfAdjointEigenSolver<SquareMatrix> solver(hessian_);
  eigenvectors_ = solver.eigenvectors();
  eigenvalues_ = solver.eigenvalues().cwiseMax(0);
  max_curvature_ = eigenvalues_.maxCoeff();
}

Vector RegressionFunction::rotate_to_eigenbasis(const Vector& theta) const {
  return eigenvectors_.size() == 0 ? theta : Vector(eigenvectors_.transpose() * theta);
}

Vector RegressionFunction::from_scaled_units(Vector theta) const {
  const Index output_count = objective_.get_output_count();
  if (center_.size() > 0)
    theta.tail(output_count) += (reshape_by_output(theta, output_count) * center_).eval();
  return rotate_to_eigenbasis(theta);
}

Vector RegressionFunction::to_scaled_units(const Vector& theta) const {
  Vector result = eigenvectors_.size() == 0 ? theta : Vector(eigenvectors_ * theta);
  const Index output_count = objective_.get_output_count();
  if (center_.size() > 0)
    result.tail(output_count) -= (reshape_by_output(result, output_count) * center_).eval();
  return result;
}

Vector RegressionFunction::center_gradient(const Vector& gradient) const {
  if (center_.size() == 0) return gradient;
  return gradient - SquareMatrix(gradient.tail(objective_.get_output_count()) * center_.transpose())
                        .reshaped();
}

void RegressionFunction::evaluate_on_rows(Point& point) {
  const Evaluation result = objective_.evaluate(to_scaled_units(point.theta));
  point.value = result.value;
  point.gradient = rotate_to_eigenbasis(center_gradient(result.gradient));
}

void RegressionFunction::evaluate(Point& point) {
  if (hessian_.size() == 0) return evaluate_on_rows(point);
  if (eigenvectors_.size() > 0) {
    point.gradient = origin_gradient_ + eigenvalues_.cwiseProduct(point.theta);
  } else {
    point.gradient = origin_gradient_ + hessian_ * point.theta;
  }
  point.value =
      reference_point_.value +
      (reference_point_.gradient + point.gradient).dot(point.theta - reference_point_.theta) / 2;
  if (objective_.has_l1())
    point.value += get_l1_weights().dot(point.theta.cwiseAbs() - reference_point_.theta.cwiseAbs());
  // That sum suffers cancellation as the loss decreases. Moving the reference point limits the loss
  // of precision to two digits.
  constexpr double min_value_ratio = 0.01;
  if (point.value < min_value_ratio * reference_point_.value) {
    evaluate_on_rows(point);
    reference_point_ = point;
  }
}

double estimate_max_loss_curvature(const LossSpec& loss_spec, const ColumnSummary& target) {
  if (!loss::get_traits(loss_spec).has_log_link) return loss::get_traits(loss_spec).max_curvature;
  const double max_target = std::abs(target.approximate_median) + target.max_abs_deviation;
  double curvature = 0;
  for (const double mean : {1.0, std::abs(target.mean), max_target})
    curvature = std::max(
        curvature, loss::compute_derivatives(loss_spec, max_target, std::log(mean)).curvature);
  return curvature;
}

/// Rescales the Hessian at a point where all rows have the same curvature. That is 2 for the
/// squared loss. For softmax it is 1/class_count at the origin, and can reach ½ elsewhere.
double RegressionFunction::get_lipschitz_constant() {
  if (max_curvature_) return *max_curvature_;
  const bool has_classes = objective_.get_output_count() > 1;
  Objective uniform_objective(objective_.get_dataset(),
                              LossSpec{has_classes ? Loss::logistic : Loss::squared},
                              objective_.get_parameterization());
  const double curvature_ratio =
      (has_classes ? static_cast<double>(objective_.get_output_count())
                   : estimate_max_loss_curvature(objective_.get_loss(),
                                                 objective_.get_dataset().get_target_summary())) /
      2;
  const auto multiply = [&](const Vector& vector) {
    Vector product;
    const Vector direction = to_scaled_units(vector);
    uniform_objective.multiply_hessian({}, direction, product);
    product +=
        (curvature_ratio - 1) * (product - objective_.get_l2_weights().cwiseProduct(direction));
    return center_gradient(product);
  };
  return max_curvature_.emplace(estimate_max_eigenvalue(objective_.size(), multiply));
}

}  // namespace gradfit::solver
