#include "solver/unpenalized/schur_steps.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "solver/proximal/lasso_subproblem.hpp"
#include "solver/unpenalized/unpenalized_solver.hpp"

namespace gradfit::solver {
namespace {

std::vector<Index> list_penalized_features(const Objective& objective) {
  std::vector<Index> features;
  for (std::size_t j = 0; j < objective.get_shape().feature_count; ++j) {
    if (objective.get_scaling().scale[j] != 0 && !objective.is_unpenalized(j))
      features.push_back(static_cast<Index>(j));
  }
  return features;
}

}  // namespace

bool SchurSteps::is_applicable(const Objective& objective) {
  // Each takes one Hessian product, and a whole matrix-free fit takes about this many.
  constexpr Index max_penalized_count = 300;
  constexpr Index max_value_count = 1 << 27;  // Of `directions_`: 1 GB.
  if (!has_many_unpenalized_levels(objective)) return false;
  const Index count = std::ssize(list_penalized_features(objective));
  return count > 0 && count <= max_penalized_count && count * objective.size() <= max_value_count;
}

SchurSteps::SchurSteps(Objective& objective, UnpenalizedSolver& solver)
    : objective_(objective),
      solver_(solver),
      penalized_indices_(list_penalized_features(objective)) {}

void SchurSteps::form_schur_complement() {
  constexpr Index directions_per_pass = 16;  // Limits the memory of each thread's products.
  // A feature in the span of the unpenalized ones keeps only the error of the solve, which is below
  // this fraction of its curvature.
  constexpr double relative_ridge = 1e-10;
  const Index count = std::ssize(penalized_indices_);
  directions_.resize(objective_.size(), count);
  schur_complement_.setZero(count, count);
  for (Index first = 0; first < count; first += directions_per_pass) {
    const Index width = std::min(directions_per_pass, count - first);
    DenseMatrix units = DenseMatrix::Zero(objective_.size(), width);
    for (Index k = 0; k < width; ++k) units(penalized_indices_[first + k], k) = 1;
    DenseMatrix products =
        objective_.multiply_hessian(solver_.get_point(), units).hessian_times_directions;
    products -= objective_.get_l2_weights().asDiagonal() * units;
    directions_.middleCols(first, width) = units - solver_.solve(products);
    schur_complement_.block(0, first, first + width, width).noalias() =
        directions_.leftCols(first + width).transpose() * products;
    for (Index k = first; k < first + width; ++k) {
      const Index j = penalized_indices_[k];
      // The second term is for a feature whose rows have no curvature.
      schur_complement_(k, k) =
          std::max(0.0, schur_complement_(k, k)) +
          relative_ridge * (products(j, k - first) >= min_normal
                                ? products(j, k - first)
                                : objective_.get_parameterization().mean_square[j]);
    }
  }
  schur_complement_ = SquareMatrix(schur_complement_.selfadjointView<Eigen::Upper>());
}

Vector SchurSteps::compute_direction(const Evaluation& point, double damping) {
  // A typical margin change above this invalidates the Hessian.
  constexpr double max_relative_margin_change = 0.02;
  is_stale_ |= damping != damping_ ||
               accumulated_margin_change_ / std::sqrt(point.sums.sum_curvatures()) >
                   max_relative_margin_change * objective_.get_curvature_length_scale();
  if (directions_.size() == 0 || (is_stale_ && !objective_.is_quadratic())) {
    solver_.set_point(point.theta, damping);
    form_schur_complement();
    is_stale_ = false;
    damping_ = damping;
    accumulated_margin_change_ = 0;
    last_step_curvature_ = infinity;
  }
  SquareMatrix hessian = schur_complement_;
  hessian.diagonal() += objective_.get_l2_weights()(penalized_indices_);
  const Vector step =
      compute_lasso_step({point.theta(penalized_indices_), directions_.transpose() * point.gradient,
                          objective_.get_l1_weights()(penalized_indices_)},
                         hessian, {}, objective_.get_thread_pool());
  Vector direction = directions_ * step - solver_.solve(point.gradient).col(0);
  direction(penalized_indices_) = step;
  return direction;
}

void SchurSteps::record_step(const Point& from, const Point& to) {
  constexpr double slow_progress_ratio = 0.01;  // A current Hessian reduces sᵀy by more per step.
  const double curvature = std::max(0.0, (to.theta - from.theta).dot(to.gradient - from.gradient));
  accumulated_margin_change_ += std::sqrt(curvature);
  is_stale_ |= curvature > slow_progress_ratio * std::exchange(last_step_curvature_, curvature);
}

}  // namespace gradfit::solver
