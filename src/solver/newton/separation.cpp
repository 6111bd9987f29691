#include "solver/newton/separation.hpp"

#include <algorithm>
#include <utility>

#include "reduction/operations/separation_counts.hpp"
#include "solver/newton/hessian_factor.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Tests `direction` for separation with all entries outside `columns` set to 0.
std::optional<Separation> test_separation_on_columns(Objective& objective, const Vector& direction,
                                                     std::span<const Index> columns) {
  Separation separation;
  Vector restricted_direction = Vector::Zero(direction.size());
  const Index output_count = objective.get_output_count();
  for (const Index j : columns) {
    restricted_direction.segment(j * output_count, output_count) =
        direction.segment(j * output_count, output_count);
    if ((j + 1) * output_count < direction.size()) separation.feature_indices.push_back(j);
  }
  const SeparationCounts::Result counts = objective.get_dataset().reduce(
      SeparationCounts{objective.get_loss(),
                       objective.get_scaling(),
                       {restricted_direction.begin(), restricted_direction.end()}});
  if (counts.worsened_row_count > 0 || counts.improved_row_count == 0) return std::nullopt;
  separation.row_count = counts.improved_row_count;
  separation.direction = std::move(restricted_direction);
  std::ranges::sort(separation.feature_indices);
  return separation;
}

/// Restricts `separation` to the `columns` of largest effect, if they separate as many rows.
Separation reduce_separating_columns(Objective& objective, const Vector& direction,
                                     std::vector<Index> columns, Separation separation) {
  const Vector sensitivity = compute_margin_sensitivity(direction, objective.get_output_count());
  const Index intercept = sensitivity.size() - 1;
  const Vector& mean_square = objective.get_parameterization().mean_square;
  std::ranges::stable_sort(columns, std::greater(), [&](Index j) {
    return std::pair(j == intercept, sensitivity[j] * sensitivity[j] * mean_square[j]);
  });
  for (std::size_t count = 1; count < columns.size(); count += 1 + count / 4) {
    const auto reduced =
        test_separation_on_columns(objective, direction, std::span(columns).first(count));
    if (reduced && reduced->row_count >= separation.row_count) return *reduced;
  }
  return separation;
}

}  // namespace

std::optional<Separation> find_separation(Objective& objective, const Vector& direction) {
  const Vector effect = compute_margin_sensitivity(direction, objective.get_output_count())
                            .cwiseProduct(objective.get_parameterization().max_abs);
  std::size_t last_count = 0;
  // Parameters with a finite optimum still have small nonzero entries, larger if they are
  // ill-conditioned. Any direction that passes the test is a proof, so it is safe to try several
  // cutoffs.
  for (const double relative_cutoff : {1e-7, 1e-4, 1e-2}) {
    const double cutoff = relative_cutoff * effect.maxCoeff();
    std::vector<Index> columns;
    for (Index j = 0; j < effect.size(); ++j) {
      if (effect[j] > cutoff) columns.push_back(j);
    }
    if (std::exchange(last_count, columns.size()) == columns.size()) continue;
    if (const auto separation = test_separation_on_columns(objective, direction, columns)) {
      return reduce_separating_columns(objective, direction, std::move(columns), *separation);
    }
  }
  return std::nullopt;
}

std::optional<Separation> find_saturated_separation(Objective& objective, const Vector& theta,
                                                    const Vector& direction,
                                                    const HessianApproximation& approximation) {
  // Inverse iteration: a component with 100 times the ridge's curvature shrinks to 1e-12.
  constexpr int iteration_count = 6;
  // This many steps dominate any margin that has a finite optimum.
  constexpr double extrapolation_length = 100;
  const Evaluation point =
      objective.evaluate(theta, approximation.make_evaluation_spec(objective, {}));
  if (point.sums.groups.is_incomplete) return std::nullopt;
  // Saturated rows have under 1e-15 of the curvature, or less if the others are ill-conditioned.
  for (const double relative_ridge : {1e-9, 1e-13, 1e-17}) {
    Parameterization parameterization = objective.get_parameterization();
    parameterization.l2.setConstant(relative_ridge * point.sums.sum_curvatures());
    Objective ridge_objective = objective.with_parameterization(std::move(parameterization));
    HessianFactor factor(ridge_objective, point, approximation, {});
    factor.determine_rank(ridge_objective, point);
    DenseMatrix candidates(theta.size(), 3);
    candidates << direction, theta, theta + extrapolation_length * direction;
    for (int iteration = 0; iteration < iteration_count; ++iteration)
      candidates = factor.solve(ridge_objective.get_l2_weights().asDiagonal() * candidates);
    // The ridge of a `LevelSystem` bends the result. The same iteration on the residual does not.
    for (int iteration = 0; iteration < iteration_count / 2 && point.grouped_hessian; ++iteration)
      candidates -=
          factor.solve(objective.multiply_hessian(point, candidates).hessian_times_directions);
    for (const auto candidate : candidates.colwise()) {
      if (auto separation = find_separation(objective, candidate)) return separation;
    }
  }
  return std::nullopt;
}

}  // namespace gradfit::solver
