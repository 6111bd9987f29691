#include "solver/newton/default_solver.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/compensated.hpp"
#include "reduction/cost_model.hpp"
#include "solver/bounds/active_set_minimizer.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/categories/level_start.hpp"
#include "solver/newton/known_hessian.hpp"
#include "solver/newton/singular_values.hpp"
#include "solver/parameter_layout.hpp"
#include "solver/proximal/proximal_newton.hpp"
#include "solver/unpenalized/unpenalized_fit.hpp"

namespace gradfit::solver {
namespace {

StartPoint make_null_start(const Objective& objective) {
  return {objective.compute_null_model(), objective.compute_null_curvatures()};
}

/// Returns `theta` if its objective value is below the null model's, otherwise the null model.
StartPoint select_better_start(Objective& objective, const Vector& theta) {
  StartPoint null_start = make_null_start(objective);
  const LossEvaluation::Result sums = objective.compute_sums(theta, {});
  if (sums.loss + objective.compute_penalty(theta) < objective.compute_loss(null_start.theta))
    return {theta, sums.curvatures};
  return null_start;
}

StartPoint make_warm_start(Objective& objective, const Equations& equations) {
  Vector theta = objective.get_parameterization().to_scaled_units(equations);
  if (!objective.has_l1()) center_classes(theta, objective.get_output_count());
  return select_better_start(objective, theta);
}

/// Subtracts the mean intercept from each class. Under an L1 penalty the coefficients need not sum
/// to zero over the classes, but the intercepts can.
void center_intercepts(Equations& equations) {
  if (equations.size() == 1) return;
  double mean = 0;
  for (const Equation& equation : equations)
    mean += equation.intercept / static_cast<double>(equations.size());
  for (Equation& equation : equations) {
    const CompensatedSum centered = subtract_exactly(equation.intercept, mean);
    equation.intercept = centered.high;
    if (equation.intercept_remainder) *equation.intercept_remainder += centered.low;
  }
}

}  // namespace

Parameterization make_default_parameterization(const Problem& problem) {
  Parameterization parameterization =
      make_equilibrated_parameterization(problem.train, problem.columns, problem.spec);
  for (std::size_t j = 0; j < problem.bounds.size(); ++j) {
    if (parameterization.scaling.scale[j] == 0)
      parameterization.fix_coefficient(
          j, std::clamp(0.0, problem.bounds[j].low, problem.bounds[j].high));
  }
  return parameterization;
}

Objective make_default_objective(const Problem& problem) {
  return {problem.train, problem.spec.loss, make_default_parameterization(problem)};
}

Objective make_unbounded_objective(const Problem& problem) {
  return make_default_objective({problem.train, nullptr, problem.columns, problem.spec});
}

// Starting from the optimum of a small sample saves about four passes.
StartPoint compute_cold_start(Objective& objective, double& pass_count) {
  constexpr std::size_t sample_rows_per_parameter = 50;  // Starts within about 2% of the optimum.
  constexpr std::size_t default_sample_divisor = 50;     // 10 sample passes then cost 0.2 passes.
  constexpr std::size_t min_sample_divisor = 12;  // A larger sample costs more than it saves.
  constexpr std::size_t max_default_row_count = 50000;
  StartPoint start = make_null_start(objective);
  const Shape& shape = objective.get_shape();
  const std::size_t sample_row_count =
      std::max(sample_rows_per_parameter * shape.get_parameter_count(),
               std::min(shape.row_count / default_sample_divisor, max_default_row_count));
  if (objective.is_quadratic() || sample_row_count > shape.row_count / min_sample_divisor ||
      objective.get_dataset().estimate_hessian() < negligible_cycles ||
      !objective.get_cost_model().is_sampling_cheap()) {
    const bool has_level_means = objective.get_loss_traits().has_log_link && !objective.has_l1() &&
                                 is_grouped_hessian_cheaper(objective);
    return has_level_means ? fit_level_means(objective, std::move(start)) : start;
  }

  const std::unique_ptr<Dataset> sample = objective.get_dataset().sample_rows(
      sample_row_count, objective.get_loss_traits().is_classification);
  Parameterization parameterization = objective.get_parameterization();
  // An L2 penalty equal to one row's curvature keeps the coefficients finite for rare columns and
  // separable samples. The squared scaled value of a rare column is about 1 / density.
  const Vector squared_values =
      (1 / parameterization.density.array()).min(static_cast<double>(shape.row_count));
  parameterization.l2.head(shape.feature_count) += as_vector(start.curvatures).mean() /
                                                   static_cast<double>(sample_row_count) *
                                                   squared_values.head(shape.feature_count);
  Objective sample_objective(*sample, objective.get_loss(), std::move(parameterization));
  // The sampling error is far above this tolerance, which Newton's method reaches well within 20
  // iterations.
  const MinimizerResult result =
      minimize(sample_objective, start,
               {.tolerance = 1e-4, .max_iterations = 20, .skips_verification = true});
  pass_count += sample->get_pass_count() * static_cast<double>(sample->get_shape().row_count) /
                static_cast<double>(shape.row_count);
  // Under a log link, the prediction for a row outside the sample can be wrong by any factor.
  if (objective.get_loss_traits().has_log_link)
    return select_better_start(objective, result.point.theta);
  return {result.point.theta, result.point.sums.curvatures};
}

MinimizerResult minimize(Objective& objective, const StartPoint& start,
                         const MinimizerSettings& settings) {
  if (!settings.bounds.empty()) return minimize_with_bounds(objective, start, settings);
  return (objective.has_l1() ? minimize_proximal_newton : minimize_smooth)(objective, start,
                                                                           settings);
}

Solution find_optimum(const Problem& problem, const OptimumSettings& settings,
                      const Equations& start, const Monitor& monitor) {
  Dataset& dataset = problem.train;
  KnownHessian* known = settings.known_hessian;
  Objective objective(dataset, problem.spec.loss,
                      known != nullptr
                          ? make_parameterization(known->scaling, problem.columns, problem.spec)
                          : make_default_parameterization(problem));
  dataset.get_thread_pool().check_interrupt();
  const bool needs_singular_values =
      settings.computes_singular_values && can_compute_singular_values(objective);
  double sample_passes = 0;
  std::optional<PathRecorder> recorder =
      make_path_recorder(settings.records_path, dataset.get_shape());
  const bool fits_submodel = can_unpenalized_features_separate(objective);
  MinimizerResult result;
  if (fits_submodel) result = fit_unpenalized_features(objective, problem.bounds);
  const auto choose_start = [&]() -> StartPoint {
    if (known != nullptr) return {known->point.theta, known->point.sums.curvatures};
    if (!start.empty()) return make_warm_start(objective, start);
    if (fits_submodel) return select_better_start(objective, result.point.theta);
    return compute_cold_start(objective, sample_passes);
  };
  if (!fits_submodel || result.report.status != Status::separable) {
    result = minimize(objective, choose_start(),
                      {.tolerance = settings.tolerance,
                       .max_iterations = settings.max_iterations,
                       .returns_hessian = needs_singular_values,
                       .monitor = monitor,
                       .path_recorder = recorder ? &*recorder : nullptr,
                       .bounds = problem.bounds,
                       .known_hessian = known});
  }
  if (recorder)
    recorder->record(result.report.iterations, as_span(result.point.theta), result.point.value);
  result.report.path = extract_path(recorder, [&](const auto& theta) {
    return objective.get_parameterization().to_original_units(as_vector(theta));
  });
  if (needs_singular_values)
    result.report.singular_values = compute_singular_values(objective, std::move(result.hessian));
  // Under softmax, no penalty determines the shift that these have in common.
  const Index output_count = objective.get_output_count();
  for (const std::size_t j : objective.get_unpenalized_features())
    center_classes(result.point.theta.segment(static_cast<Index>(j) * output_count, output_count),
                   output_count);
  Equations equations = objective.get_parameterization().to_original_units(result.point.theta);
  if (objective.has_l1()) center_intercepts(equations);
  result.report.passes = sample_passes + dataset.get_pass_count();
  result.report.rows = dataset.get_shape().row_count;
  Solution solution{std::move(equations),
                    std::move(result.report),
                    {settings.tolerance, settings.max_iterations}};
  if (solution.report.status == Status::separable && result.recession_direction.size() > 0) {
    solution.separation = {{objective.get_loss(),
                            objective.get_scaling(),
                            {result.recession_direction.begin(), result.recession_direction.end()}},
                           result.separated_row_count};
  }
  return solution;
}

}  // namespace gradfit::solver
