#include "solver/shrinkage/group_scales.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>

#include "reduction/cost_model.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Returns the eigendecomposition of the numeric group's covariance, or an empty block if it would
/// be too costly or too noisy. `objective` must have the squared loss.
NumericBlock decompose_numeric_group(Objective& objective, const PenaltyGroups& groups) {
  const Parameterization& parameterization = objective.get_parameterization();
  const Shape& shape = objective.get_shape();
  std::vector<std::size_t> features;
  for (std::size_t j = 0; j < shape.feature_count && groups.has_numeric_group; ++j) {
    if (groups.group_indices[j] + 1 == groups.is_estimated.size() &&
        parameterization.scaling.scale[j] != 0)
      features.push_back(j);
  }
  constexpr double factors_per_decomposition = 100;  // It is not vectorised, and it iterates.
  constexpr double affordable_pass_count = 10;
  const bool is_affordable =
      factors_per_decomposition * estimate_factorization(features.size()) <=
      affordable_pass_count * std::max(negligible_cycles, objective.estimate_pass());
  // With about as many features as rows, the smallest eigenvalues are only sampling noise.
  if (features.size() < 2 || 4 * features.size() > 3 * shape.row_count || !is_affordable) return {};

  const Index size = std::ssize(features);
  const LossEvaluation::Result totals =
      objective.compute_sums({}, {.hessian = HessianSpec{.feature_indices = features}});
  const SquareMatrix covariance = compute_centered_gram(make_symmetric(totals.hessian, size + 1));
  NumericBlock block{{features.begin(), features.end()}, {}, {}};
  const Vector scale = parameterization.penalty_scale(block.features).cwiseInverse();
  const Eigen::SelfAdjointEigenSolver<SquareMatrix> solver(
      scale.asDiagonal() * covariance * scale.asDiagonal() / totals.sum_curvatures());
  if (solver.info() != Eigen::Success || !solver.eigenvalues().allFinite()) return {};
  block.eigenvalues = solver.eigenvalues().cwiseMax(0);
  block.eigenvectors = solver.eigenvectors();
  return block;
}

/// Caps the weak and initial penalties of `scale` by the smallest nonzero eigenvalue. The target
/// may depend on a small difference of correlated features, such as `end` and `start`. A penalty
/// scaled for single features would erase it, and the likelihood has a local maximum there.
void protect_small_eigenvalues(const Vector& eigenvalues, GroupScale& scale) {
  constexpr double collinear_ratio = 1e-13;  // The rounding error of the covariance.
  constexpr double weak_fraction = 1e-4;
  constexpr double start_fraction = 0.1;
  const double threshold = collinear_ratio * eigenvalues.maxCoeff();
  const double smallest =
      (eigenvalues.array() > threshold).select(eigenvalues, HUGE_VAL).minCoeff();
  scale.weak_l2 = std::min(scale.weak_l2, weak_fraction * smallest);
  scale.start_l2 = std::min(scale.start_l2, start_fraction * smallest);
}

}  // namespace

GroupScales compute_group_scales(Problem problem, const PenaltyGroups& groups) {
  constexpr double max_shrinkage = 1e3;  // No coefficient keeps more than a thousandth of its size.
  constexpr double weak_row_count = 1e-3;  // A prior variance of 1000 times the target's.
  // Beside smooth terms, others count as unpenalized. A loss that can separate keeps the larger
  // value, because each factor of e costs it an iteration.
  const double weak_fraction =
      groups.smooth && loss::get_traits(problem.spec.loss).is_residual_based ? 1e-2 : 1;
  problem.spec.loss = {Loss::squared};
  Objective objective = make_unbounded_objective(problem);
  const Parameterization& parameterization = objective.get_parameterization();
  const auto row_count = static_cast<double>(problem.train.get_shape().row_count);
  GroupScales scales{std::vector<GroupScale>(groups.is_estimated.size()),
                     decompose_numeric_group(objective, groups)};
  std::vector<double> log_variance_sums(scales.groups.size());
  for (Index j = 0; j < std::ssize(problem.columns); ++j) {
    if (parameterization.scaling.scale[j] == 0) continue;
    const ColumnSummary& column = problem.columns[j];
    // In the units of the penalty.
    const double root_mean_square = objective.has_intercept()
                                        ? column.standard_deviation
                                        : std::hypot(column.standard_deviation, column.mean);
    const double variance = std::pow(
        root_mean_square * parameterization.scaling.scale[j] / parameterization.penalty_scale[j],
        2);
    const double weak_l2 = weak_fraction * weak_row_count / row_count *
                           (column.is_indicator && !groups.is_nonlinear(j) ? 1 : variance);
    log_variance_sums[groups.group_indices[j]] += std::log(variance);
    GroupScale& scale = scales.groups[groups.group_indices[j]];
    scale.weak_l2 = scale.feature_count++ == 0 ? weak_l2 : std::min(scale.weak_l2, weak_l2);
    scale.start_l2 = scale.neutral_l2 += variance / row_count;
    scale.is_smooth = groups.is_nonlinear(j);
    scale.max_l2 += max_shrinkage * variance;
  }
  // The likelihood of a rapidly varying function has a local maximum at a straight line, so a
  // smooth term starts with about half of its functions unshrunk.
  for (std::size_t k = 0; k < scales.groups.size(); ++k) {
    GroupScale& scale = scales.groups[k];
    if (scale.is_smooth)
      scale.start_l2 =
          std::min(scale.start_l2, std::exp(log_variance_sums[k] / scale.feature_count));
  }
  if (!scales.numeric_block.features.empty())
    protect_small_eigenvalues(scales.numeric_block.eigenvalues, scales.groups.back());
  return scales;
}

}  // namespace gradfit::solver
