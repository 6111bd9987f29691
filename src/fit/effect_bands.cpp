#include "fit/effect_bands.hpp"

#include <algorithm>
#include <expected>
#include <ranges>
#include <string>
#include <vector>

#include "design/categories.hpp"
#include "fit/bounds.hpp"
#include "fit/default_shrinkage.hpp"
#include "fit/penalty_factors.hpp"
#include "loss/loss.hpp"
#include "model/shrinkage.hpp"
#include "options/options.hpp"

namespace gradfit::model {
namespace {

/// Returns why the inverse Hessian is not the covariance of the fit of `model`, or null.
const char* find_invalid_band_reason(const Model& model, Dataset& train,
                                     std::span<const ColumnSummary> features,
                                     std::span<const Interval> bounds) {
  const Options& options = model.options;
  if (!loss::get_traits(options).is_smooth) return "the loss is not a likelihood";
  if (options.l1 > 0) return "the L1 penalty selects the coefficients";
  if (options.class_weight == ClassWeight::balanced)
    return "balanced class weights change the observed class frequencies";
  if (model.statistics && model.statistics->separated_rows > 0)
    return "some coefficients have no finite estimate";
  if (model.is_classifier() && std::ranges::contains(train.compute_class_fractions(), 0.0))
    return "a class has no row of positive weight";
  for (const auto [bound, coefficient, feature] :
       std::views::zip(bounds, model.coefficients, features)) {
    if ((coefficient == bound.low || coefficient == bound.high) && feature.max_abs_deviation > 0)
      return "a bound on a coefficient is active";
  }
  return nullptr;
}

const char* describe_interval_failure(solver::IntervalFailure failure, const Model& model) {
  if (failure == solver::IntervalFailure::too_many_parameters)
    return "the covariance of so many coefficients is too expensive";
  if (failure == solver::IntervalFailure::no_degrees_of_freedom)
    return "there are no residual degrees of freedom";
  return is_first_order(model.options) ? "gradient descent stopped before the optimum of these rows"
                                       : "the coefficients are not the optimum of these rows, "
                                         "which must be the training rows";
}

/// Rebuilds the problem that `model` solves on `train`. The error says why there are no intervals.
std::expected<solver::IntervalEstimator, const char*> make_model_interval_estimator(
    const Model& model, Dataset& train, std::vector<ColumnSummary> features) {
  const std::vector<Interval> bounds = parse_bounds(model);
  if (const char* reason = find_invalid_band_reason(model, train, features, bounds))
    return std::unexpected(reason);
  solver::Equations equations(std::from_range, model.equations());
  const std::vector<double> penalty_factors = compute_effective_penalty_factors(model);
  // Level effects that were centred after the fit have no reference level, but a null space.
  std::vector<std::size_t> omitted_levels =
      design::choose_omitted_levels(model, bounds, penalty_factors);
  std::erase_if(omitted_levels, [&](std::size_t j) {
    return std::ranges::any_of(
        equations, [&](const Equation& equation) { return equation.coefficients[j] != 0; });
  });
  for (const std::size_t j : omitted_levels) features[j] = {.density = 0};
  design::mark_indicators(model.design, features);
  Options options = model.options;
  apply_shrinkage(model, features, options);
  solver::Problem problem{train, nullptr, features, solver::get_objective_spec(options)};
  problem.spec.categories = design::list_categories(model.design);
  problem.spec.penalty_factors = penalty_factors;
  if (const auto levels = find_levels_for_intercept(model); levels && !model.shrinkage.empty()) {
    // These levels were shrunk towards an intercept, which is their mean.
    problem.spec.has_intercept = true;
    for (Equation& equation : equations) {
      equation.intercept = compute_mean_effect(equation, *levels);
      for (double& effect : std::span(equation.coefficients).subspan(levels->first, levels->count))
        effect -= equation.intercept;
    }
  }
  return solver::make_interval_estimator(problem, equations, omitted_levels, options.robust == true)
      .transform_error([&](auto failure) { return describe_interval_failure(failure, model); });
}

}  // namespace

TermEffects compute_effects_with_bands(const Model& model, Dataset& train,
                                       const VariableSample& sample) {
  const std::vector<ColumnSummary> features = train.summarize_features();
  const auto estimator = make_model_interval_estimator(model, train, features);
  TermEffects effects = compute_term_effects(model, features, sample, estimator.value_or(nullptr));
  if (!estimator) effects.missing_band_reason = estimator.error();
  effects.is_bayesian = model.options.l2 > 0 || !model.shrinkage.empty();
  return effects;
}

}  // namespace gradfit::model
