#include "solver/unpenalized/unpenalized_fit.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "solver/newton/default_solver.hpp"
#include "solver/proximal/restricted_objective.hpp"
#include "solver/proximal/working_set.hpp"
#include "solver/unpenalized/unpenalized_solver.hpp"

namespace gradfit::solver {
namespace {

MinimizerResult minimize_submodel(const Objective& objective, std::span<const Interval> bounds) {
  Vector fixed_theta = Vector::Zero(objective.size());
  for (const auto [j, bound] : std::views::enumerate(bounds)) {
    const double scale = objective.get_scaling().scale[j];
    if (scale != 0 && !objective.is_unpenalized(j))
      fixed_theta[j] = std::clamp(0.0, bound.low, bound.high) / scale;
  }
  Objective submodel =
      objective.with_parameterization(fix_penalized_features(objective, fixed_theta));
  double sample_pass_count = 0;
  MinimizerResult result = minimize(submodel, compute_cold_start(submodel, sample_pass_count),
                                    {.max_iterations = default_max_iterations, .bounds = bounds});
  result.point.theta += fixed_theta;
  // The direction must not move the features that the submodel has fixed.
  const Index output_count = objective.get_output_count();
  for (Index i = 0; i < result.recession_direction.size(); ++i) {
    if (submodel.get_scaling().scale[i / output_count] == 0) result.recession_direction[i] = 0;
  }
  return result;
}

}  // namespace

Parameterization fix_penalized_features(const Objective& objective, const Vector& theta) {
  Parameterization parameterization = objective.get_parameterization();
  for (std::size_t j = 0; j < objective.get_shape().feature_count; ++j) {
    const double scale = parameterization.scaling.scale[j];
    if (scale == 0 || objective.is_unpenalized(j)) continue;
    parameterization.fix_coefficient(
        j, theta[static_cast<Index>(j) * objective.get_output_count()] * scale);
  }
  parameterization.l1 = parameterization.penalty_factors = Vector();
  return parameterization;
}

MinimizerResult fit_unpenalized_features(Objective& objective, std::span<const Interval> bounds) {
  const FeatureSubset subset =
      make_feature_subset(objective.get_shape(), objective.get_unpenalized_features());
  // A copy of the columns has no categories, so it cannot eliminate levels.
  if (!bounds.empty() || has_many_unpenalized_levels(objective) ||
      !RestrictedObjective::is_worthwhile(objective, compute_subset_shape(objective, subset)))
    return minimize_submodel(objective, bounds);

  RestrictedObjective restricted(objective, subset);
  MinimizerResult result = minimize_submodel(restricted.get_objective(), {});
  for (Vector* vector : {&result.point.theta, &result.recession_direction}) {
    if (vector->size() == 0) continue;
    const Vector restricted_vector = std::exchange(*vector, Vector::Zero(objective.size()));
    (*vector)(subset.parameter_indices) = restricted_vector;
  }
  for (auto* features : {&result.report.separating_features, &result.report.collinear_features}) {
    for (std::size_t& feature : *features) feature = subset.feature_indices[feature];
  }
  return result;
}

bool can_unpenalized_features_separate(const Objective& objective) {
  return objective.has_unpenalized_features() && (objective.has_l1() || objective.has_l2()) &&
         !objective.get_loss_traits().is_residual_based;
}

}  // namespace gradfit::solver
