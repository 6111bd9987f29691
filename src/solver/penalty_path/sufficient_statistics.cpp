#include "solver/penalty_path/sufficient_statistics.hpp"

#include <algorithm>

#include "linalg/cholesky.hpp"
#include "solver/proximal/exact_sign_penalty.hpp"
#include "solver/proximal/lasso_subproblem.hpp"

namespace gradfit::solver {

SufficientStatistics::SufficientStatistics(Dataset& data, const ColumnScaling& scaling)
    : weight_(data.get_shape().total_weight * scaling.weight_scale) {
  const LossEvaluation::Result totals =
      data.reduce(LossEvaluation{{.scaling = &scaling}, GradientKind::plain, HessianSpec()});
  loss_ = totals.loss;
  gradient_ = as_vector(totals.gradient);
  hessian_ = make_symmetric(totals.hessian, gradient_.size());
}

void SufficientStatistics::add(const SufficientStatistics& other) {
  if (weight_ == 0) {
    *this = other;
    return;
  }
  weight_ += other.weight_;
  loss_ += other.loss_;
  gradient_ += other.gradient_;
  hessian_ += other.hessian_;
}

Vector SufficientStatistics::multiply_hessian(const Vector& theta) const {
  Vector product = Vector::Zero(theta.size());
  for (Index j = 0; j < theta.size(); ++j) {
    if (theta[j] != 0)
      linalg::axpy(theta[j], hessian_.col(j).data(), product.size(), product.data());
  }
  return product;
}

Evaluation SufficientStatistics::evaluate(const Vector& theta) const {
  const Vector product = multiply_hessian(theta);
  Evaluation point;
  point.theta = theta;
  point.value = std::max(0.0, loss_ + theta.dot(gradient_ + product / 2)) / weight_;
  point.gradient = (gradient_ + product) / weight_;
  point.sums.loss = point.value;
  point.sums.curvatures = {2};  // The second derivative of the squared loss.
  return point;
}

void SufficientStatistics::minimize(const Parameterization& parameterization,
                                    std::span<const Interval> bounds, Vector& theta,
                                    ThreadPool& thread_pool, SupportFactor* factor) {
  const Vector diagonal = hessian_.diagonal();
  hessian_.diagonal() += weight_ * parameterization.l2;
  // The loss at the origin bounds the loss at the optimum.
  const ExactSignPenalty sign_penalty(bounds, diagonal, loss_);
  LassoSubproblem subproblem{theta, gradient_ + multiply_hessian(theta) + sign_penalty.linear_term,
                             sign_penalty.l1};
  if (parameterization.l1.size() > 0) subproblem.l1 += weight_ * parameterization.l1;
  theta += compute_lasso_step(subproblem, hessian_, {.factor = factor}, thread_pool);
  hessian_.diagonal() = diagonal;
}

}  // namespace gradfit::solver
