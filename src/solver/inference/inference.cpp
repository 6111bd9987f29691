#include "solver/inference/inference.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/diagnostic.hpp"
#include "reduction/operations/saturated_log_likelihood.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/categories/level_null_space.hpp"
#include "solver/inference/covariance.hpp"
#include "solver/inference/distributions.hpp"
#include "solver/inference/terms.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/newton/hessian_factor.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// cᵀ H⁻¹ c for each contrast c, whose `solutions` are H⁻¹ c.
Vector compute_unscaled_variances(Objective& objective, const FactoredHessian& hessian,
                                  const DenseMatrix& contrasts, const DenseMatrix& solutions) {
  Vector quadratic_forms = contrasts.cwiseProduct(solutions).colwise().sum();
  // 2 cᵀv − vᵀHv is stationary at the solution, so the error of v has only a second-order effect.
  if (hessian.is_ill_conditioned)
    quadratic_forms =
        2 * quadratic_forms - compute_quadratic_forms(objective, hessian.point, solutions);
  return quadratic_forms;
}

/// Returns the trace of (H + Λ)⁻¹ Λ, by which the L2 penalty Λ reduces the effective parameters.
double count_suppressed_parameters(const Objective& objective, const HessianFactor& factor) {
  constexpr std::size_t block_size = 8;  // A grouped solve takes a cache line of right-hand sides.
  const Vector& l2 = objective.get_l2_weights();
  const std::vector indices(std::from_range,
                            std::views::iota(Index{0}, l2.size()) |
                                std::views::filter([&](Index j) { return l2[j] > 0; }));
  double count = 0;
  for (const auto block : indices | std::views::chunk(block_size)) {
    DenseMatrix roots = DenseMatrix::Zero(l2.size(), std::ssize(block));
    for (const auto [k, j] : std::views::enumerate(block)) roots(j, k) = std::sqrt(l2[j]);
    center_classes(roots, objective.get_output_count());
    count += roots.cwiseProduct(factor.solve(roots)).sum();
  }
  return count;
}

/// Sets the deviance, log-likelihood and AIC in `statistics`, where they are defined.
void add_likelihood(Objective& objective, double mean_loss, double rank, Statistics& statistics) {
  const Shape& shape = objective.get_shape();
  if (objective.get_loss_traits().has_epsilon) return;
  const double deviance = (objective.is_quadratic() ? 1 : 2) * mean_loss * shape.total_weight;
  statistics.deviance = deviance;
  // The normal likelihood uses the maximum-likelihood variance, the others Pearson's dispersion.
  const double dispersion = objective.is_quadratic()
                                ? deviance / static_cast<double>(shape.row_count)
                                : statistics.dispersion.value_or(1);
  if (!(dispersion > 0)) return;
  const SaturatedLogLikelihood saturated{objective.get_loss(), dispersion};
  const double log_likelihood =
      objective.get_dataset().reduce(saturated).value - deviance / dispersion / 2;
  if (!std::isfinite(log_likelihood)) return;
  statistics.log_likelihood = log_likelihood;
  statistics.aic = 2 * (rank - log_likelihood);
}

}  // namespace

Inference compute_inference(const Problem& problem, const Options& options,
                            const Equations& equations, bool is_separated) {
  Inference result;
  Statistics& statistics = result.statistics;
  const Shape& shape = problem.train.get_shape();
  Objective objective = make_default_objective(problem);
  const bool is_grouped = is_grouped_hessian_cheaper(objective);
  const auto withhold_all = [&] {
    set_withheld(
        statistics,
        is_grouped ? make_diagnostic("all, because the combinations of levels exceed the "
                                     "memory budget; raise @memory")
                   : make_diagnostic("all, because there are {} coefficients and the limit is {}; "
                                     "exclude columns of many levels with @ignore",
                                     shape.get_parameter_count(), max_factored_parameter_count));
    return result;
  };
  const bool can_factor = shape.get_parameter_count() <= max_factored_parameter_count;
  if (!is_grouped && !can_factor) return withhold_all();
  const loss::Traits& traits = objective.get_loss_traits();
  const Vector theta = objective.get_parameterization().to_scaled_units(equations);
  HessianSpec spec = is_grouped ? make_grouped_spec(objective) : HessianSpec();
  if (can_factor) spec.max_cell_count = SIZE_MAX;  // They are fewer than the dense entries.
  const FactoredHessian expected(objective, theta, spec, CurvatureKind::expected);
  if (!expected.factor) return withhold_all();
  const Vector& gradient = expected.point.gradient;
  if (is_separated)
    result.gap = gradient.dot(expected.factor->solve(gradient).col(0)) / 2 /
                 objective.get_gap_scale(expected.point.value);

  const Terms terms(objective);
  result.unlisted_categories = terms.unlisted_categories;
  const DenseMatrix& null_vectors = expected.factor->get_null_space().vectors;
  const LevelNullSpace level_null_space =
      is_grouped ? expected.factor->get_levels()->find_null_space() : LevelNullSpace();
  const auto row_count = static_cast<double>(shape.row_count);
  const double rank = static_cast<double>(terms.total_count - null_vectors.cols() -
                                          level_null_space.get_dimension()) -
                      count_suppressed_parameters(objective, *expected.factor);
  const double degrees_of_freedom =
      row_count * std::max<double>(1, static_cast<double>(shape.output_count) - 1) - rank;
  statistics.degrees_of_freedom = degrees_of_freedom;
  if (degrees_of_freedom <= 0 && traits.has_dispersion) {
    set_withheld(statistics,
                 make_diagnostic("all, because there are no residual degrees of freedom; add rows, "
                                 "or exclude columns with @ignore"));
    return result;
  }
  double variance_scale = compute_variance_scale(objective, expected.point, degrees_of_freedom);
  if (traits.has_dispersion && !traits.has_epsilon)
    statistics.dispersion = variance_scale * shape.total_weight / (traits.is_quadratic ? 2 : 1);
  add_likelihood(objective, expected.point.sums.loss, rank, statistics);

  std::optional<FactoredHessian> observed;
  if (traits.has_dispersion && !traits.is_quadratic)
    observed.emplace(objective, theta, spec, CurvatureKind::observed);
  if (observed && !observed->factor) return withhold_all();
  if (observed && traits.has_epsilon)
    variance_scale *=
        compute_huber_correction(observed->point.sums.sum_curvatures(), rank, row_count);
  const SandwichEstimator sandwich(objective, theta, spec,
                                   (observed ? *observed : expected).is_ill_conditioned);

  const StudentT distribution{traits.is_quadratic ? degrees_of_freedom : HUGE_VAL};
  const double critical_t = distribution.compute_critical_value(0.05);
  // An exact fit is accurate to 1e-11 standard deviations, so smaller effects are not significant.
  const double min_variance_scale =
      traits.is_quadratic ? 1e-22 * objective.get_null_loss_scale() : 0;
  const auto add_estimate = [&](Estimate estimate, const Vector& contrast, double change,
                                double quadratic_form, double robust_variance) {
    // A Newton step changes a separated margin by about 1, and a converged one negligibly.
    constexpr double min_margin_change = 1e-2;
    const double max_abs =
        estimate.feature
            ? objective.get_parameterization().max_abs[static_cast<Index>(*estimate.feature)]
            : 1;
    if (is_separated && std::abs(change) * max_abs > min_margin_change) {
      statistics.infinite_terms.push_back({estimate.equation, estimate.feature, change > 0});
      return;
    }
    if (is_unidentified(contrast, null_vectors) ||
        is_unidentified(contrast, level_null_space.probed_vectors) ||
        (estimate.feature && level_null_space.component_count > 0 &&
         level_null_space.is_in_component[*estimate.feature])) {
      if (estimate.feature && estimate.equation == terms.estimates[0].equation)
        result.collinear_features.push_back(*estimate.feature);
      return;
    }
    const double scale = get_contrast_scale(objective, estimate);
    estimate.standard_error = scale * std::sqrt(variance_scale * quadratic_form);
    estimate.robust_standard_error = scale * std::sqrt(std::max(0.0, robust_variance));
    const Equation& equation = equations[estimate.equation];
    const double value =
        estimate.feature ? equation.coefficients[*estimate.feature] : equation.intercept;
    const double error =
        options.robust == true ? estimate.robust_standard_error : estimate.standard_error;
    estimate.low = value - critical_t * error;
    estimate.high = value + critical_t * error;
    const double min_error = scale * std::sqrt(min_variance_scale * quadratic_form);
    estimate.p_value =
        value == 0 ? 1 : distribution.compute_two_sided_p_value(value / std::max(error, min_error));
    statistics.estimates.push_back(estimate);
  };
  // A grouped solve takes a cache line of right-hand sides, and a dense one gains from all of them.
  for (const auto block : terms.estimates | std::views::chunk(is_grouped ? 8 : objective.size())) {
    const DenseMatrix contrasts = make_contrasts(objective, block);
    const DenseMatrix solutions = expected.factor->solve(contrasts);
    const Vector forms = compute_unscaled_variances(objective, expected, contrasts, solutions);
    const Vector robust_variances =
        observed ? sandwich.compute_variances(observed->factor->solve(contrasts))
                 : sandwich.compute_variances(solutions);
    for (const auto [k, term] : std::views::enumerate(block))
      add_estimate(term, contrasts.col(k), -solutions.col(k).dot(gradient), forms[k],
                   robust_variances[k]);
  }
  return result;
}

}  // namespace gradfit::solver
