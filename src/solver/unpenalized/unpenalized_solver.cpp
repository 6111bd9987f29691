#include "solver/unpenalized/unpenalized_solver.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "solver/categories/grouped_spec.hpp"
#include "solver/newton/conjugate_gradients.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/proximal/working_set.hpp"
#include "solver/unpenalized/unpenalized_fit.hpp"

namespace gradfit::solver {

bool has_many_unpenalized_levels(const Objective& objective) {
  // A dense factor of fewer levels takes under a millisecond.
  constexpr std::ptrdiff_t min_level_count = 200;
  const std::vector<std::size_t>& features = objective.get_unpenalized_features();
  std::ptrdiff_t level_count = 0;
  for (const LevelRange levels : objective.get_parameterization().categories) {
    level_count += std::ranges::lower_bound(features, levels.first + levels.count) -
                   std::ranges::lower_bound(features, levels.first);
  }
  return level_count >= min_level_count && is_grouped_hessian_cheaper(objective);
}

UnpenalizedSolver::UnpenalizedSolver(Objective& objective)
    : objective_(objective),
      subset_(make_feature_subset(objective.get_shape(), objective.get_unpenalized_features())) {}

void UnpenalizedSolver::set_point(const Vector& theta, double damping) {
  if (point_.theta.size() > 0 &&
      (objective_.is_quadratic() || (theta == point_.theta && damping == damping_)))
    return;
  damping_ = damping;
  level_factor_.reset();
  dense_factor_.reset();
  point_.theta = theta;
  if (has_many_unpenalized_levels(objective_) && factor_by_level(damping)) return;
  // A larger factor costs more than conjugate gradients, which take tens of passes.
  constexpr std::size_t max_dense_parameter_count = 2000;
  if (subset_.parameter_indices.size() <= max_dense_parameter_count) return factor_dense(damping);
  point_.sums = objective_.compute_sums(theta, {.point = {.damping = damping},
                                                .computes_diagonal = true,
                                                .caches_curvature = !objective_.is_quadratic()});
}

bool UnpenalizedSolver::factor_by_level(double damping) {
  Objective submodel =
      objective_.with_parameterization(fix_penalized_features(objective_, point_.theta));
  Vector theta = Vector::Zero(objective_.size());
  theta(subset_.parameter_indices) = point_.theta(subset_.parameter_indices);
  Evaluation point = submodel.evaluate(std::move(theta), {.point = {.damping = damping},
                                                          .hessian = make_grouped_spec(submodel),
                                                          .caches_curvature = true});
  if (!point.grouped_hessian) return false;
  level_factor_ = std::make_unique<HessianFactor>(
      submodel, point, HessianApproximation{.grouping = Grouping::exact}, std::span<const Index>());
  level_factor_->determine_rank(submodel, point);
  point_.sums = std::move(point.sums);
  return true;
}

void UnpenalizedSolver::factor_dense(double damping) {
  const Index size = std::ssize(subset_.parameter_indices);
  HessianSpec spec;
  if (size < objective_.size()) spec.feature_indices = subset_.feature_indices;
  point_.sums =
      objective_.compute_sums(point_.theta, {.point = {.damping = damping},
                                             .hessian = std::move(spec),
                                             .caches_curvature = !objective_.is_quadratic()});
  SquareMatrix hessian = make_symmetric(std::exchange(point_.sums.hessian, {}), size);
  hessian.diagonal() += objective_.get_l2_weights()(subset_.parameter_indices);
  std::vector<Index> support;
  for (Index i = 0; i < size; ++i) {
    if (hessian(i, i) >= min_normal) support.push_back(i);
  }
  // The ridge exceeds the rounding error of the sums, so collinear columns need no pivoting.
  constexpr double relative_ridge = 1e-12;
  dense_factor_.emplace().factorize_with_ridge(hessian, support, relative_ridge,
                                               objective_.get_thread_pool());
}

Vector UnpenalizedSolver::solve_iteratively(const Vector& rhs) const {
  constexpr double max_iteration_count = 2000;  // The caller measures the residual that remains.
  constexpr double relative_tolerance = 1e-12;  // Of the squared residual norm.
  // Bounds the solution along null directions, in which `rhs` has rounding error.
  constexpr double relative_ridge = 1e-10;
  const JacobiPreconditioner jacobi = JacobiPreconditioner::from_evaluation(objective_, point_);
  Vector inverse_diagonal = Vector::Zero(rhs.size());
  inverse_diagonal(subset_.parameter_indices) =
      invert_or_zero(jacobi.diagonal(subset_.parameter_indices));
  const Vector ridge = relative_ridge * jacobi.diagonal;
  const LinearSystem system{
      [&](const Vector& direction, Vector& product) {
        const double curvature = objective_.multiply_hessian(point_, direction, product);
        product += ridge.cwiseProduct(direction);
        return curvature + ridge.cwiseProduct(direction).dot(direction);
      },
      [&](const Vector& residual, Vector& out) { jacobi.solve(residual, inverse_diagonal, out); }};
  const auto should_stop = [](const CgState& state) {
    return state.squared_residual_norm <= relative_tolerance * state.initial_squared_residual_norm;
  };
  return run_conjugate_gradients(system, rhs, max_iteration_count, should_stop).solution;
}

DenseMatrix UnpenalizedSolver::solve(const DenseMatrix& rhs) const {
  if (level_factor_) return level_factor_->solve(rhs);
  const std::vector<Index>& indices = subset_.parameter_indices;
  DenseMatrix solution = DenseMatrix::Zero(rhs.rows(), rhs.cols());
  for (Index k = 0; k < rhs.cols(); ++k) {
    if (dense_factor_) {
      solution(indices, k) = dense_factor_->solve(rhs(indices, k));
    } else {
      solution.col(k) = solve_iteratively(rhs.col(k));
    }
  }
  return solution;
}

double UnpenalizedSolver::eliminate_gradient(Vector& gradient) const {
  Vector product;
  const double curvature = objective_.multiply_hessian(point_, solve(gradient).col(0), product);
  gradient -= product;
  return curvature;
}

}  // namespace gradfit::solver
