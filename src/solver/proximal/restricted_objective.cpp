#include "solver/proximal/restricted_objective.hpp"

#include <optional>
#include <utility>

#include "reduction/cost_model.hpp"
#include "reduction/operations/column_selection.hpp"
#include "reduction/operations/support_gradients.hpp"
#include "solver/proximal/working_set.hpp"

namespace gradfit::solver {
namespace {

/// Returns the parameterization of `features` and the intercept.
Parameterization select_parameterization(const Parameterization& full,
                                         std::span<const std::size_t> features) {
  std::vector columns(std::from_range, features);
  columns.push_back(full.scaling.get_feature_count());
  const auto select = [&](const Vector& values) {
    return values.size() > 0 ? Vector(values(columns)) : Vector();
  };
  return {full.scaling.select_features(features),
          select(full.penalty_scale),
          select(full.l2),
          select(full.l1),
          select(full.max_abs),
          select(full.mean),
          select(full.mean_square),
          select(full.density),
          {},
          {},
          select(full.penalty_factors),
          full.stabilizing_l2};
}

/// Returns the features with a nonzero coefficient in `theta`, if one pass is cheaper on a copy of
/// them.
std::optional<FeatureSubset> find_small_support(const Objective& objective, const Vector& theta) {
  if (objective.get_shape().is_sparse) return {};  // Selecting sparse columns reads all entries.
  std::vector<std::size_t> features;
  const Index output_count = objective.get_output_count();
  for (Index i = 0; i + output_count < theta.size(); ++i) {
    if (theta[i] == 0) continue;
    const auto feature = static_cast<std::size_t>(i / output_count);
    if (features.empty() || features.back() != feature) features.push_back(feature);
  }
  FeatureSubset support = make_feature_subset(objective.get_shape(), std::move(features));
  if (!RestrictedObjective::is_worthwhile(objective, compute_subset_shape(objective, support)))
    return {};
  return support;
}

}  // namespace

bool RestrictedObjective::is_worthwhile(const Objective& full, const Shape& subset_shape) {
  // These also bound the memory of the copy. Hessian products would copy sparse columns anyway.
  const double max_cost_fraction = full.get_shape().is_sparse ? 0.9 : 0.3;
  const double pass_cost = full.estimate_pass();
  return pass_cost > negligible_cycles / 10 &&
         full.get_cost_model().estimate_pass(subset_shape) < max_cost_fraction * pass_cost &&
         full.get_scaling().fixed_coefficients.empty() && full.get_dataset().get_resident_rows();
}

RestrictedObjective::RestrictedObjective(Objective& full, FeatureSubset subset)
    : full_(full),
      subset_(std::move(subset)),
      dataset_(full.get_dataset().reduce(ColumnSelection{subset_.feature_indices}).dataset),
      objective_(*dataset_, full.get_loss(),
                 select_parameterization(full.get_parameterization(), subset_.feature_indices)) {}

Evaluation RestrictedObjective::restrict_point(const Evaluation& point) const {
  return {{select_parameters(point.theta), point.value, select_parameters(point.gradient)},
          point.sums};
}

std::vector<Evaluation> RestrictedObjective::expand_points(std::vector<Evaluation> points) {
  SupportGradients spec{full_.get_loss(), &full_.get_scaling(), subset_.feature_indices};
  for (const Evaluation& point : points) spec.thetas.push_back(as_span(point.theta));
  const SupportGradients::Result result = full_.get_dataset().reduce(spec);
  for (std::size_t k = 0; k < points.size(); ++k) {
    Vector theta = Vector::Zero(full_.size());
    theta(subset_.parameter_indices) = points[k].theta;
    Vector gradient = as_vector(result.gradients[k]);
    gradient(subset_.parameter_indices) = points[k].gradient;
    points[k].theta = std::move(theta);
    points[k].gradient = std::move(gradient);
  }
  return points;
}

Evaluation evaluate_on_support(Objective& objective, const Vector& theta,
                               const LossEvaluation& spec) {
  std::optional<FeatureSubset> support = find_small_support(objective, theta);
  // With few columns, a tile stays in cache between the margins and the gradient.
  if (!support || objective.get_shape().feature_count < objective.get_shape().row_count)
    return objective.evaluate(theta, spec);
  RestrictedObjective restricted(objective, std::move(*support));
  return std::move(restricted
                       .expand_points({restricted.get_objective().evaluate(
                           restricted.select_parameters(theta), spec)})
                       .front());
}

double compute_loss_on_support(Objective& objective, const Vector& theta) {
  std::optional<FeatureSubset> support = find_small_support(objective, theta);
  if (!support) return objective.compute_loss(theta);
  RestrictedObjective restricted(objective, std::move(*support));
  return restricted.get_objective().compute_loss(restricted.select_parameters(theta));
}

}  // namespace gradfit::solver
