#include <algorithm>
#include <optional>
#include <utility>

#include "solver/first_order/batch_descent.hpp"
#include "solver/first_order/first_order.hpp"
#include "solver/first_order/regression_function.hpp"
#include "solver/first_order/settings.hpp"

namespace gradfit::solver {

Solution solve_with_gradient_descent(const Problem& problem, const Options& options,
                                     const Equations& start, const Monitor& monitor) {
  // Enough for a condition number of about 1,000.
  constexpr std::int64_t default_step_count = 10000;
  // Just above the rounding error of the loss.
  constexpr double default_relative_tolerance = 1e-12;
  ChosenSettings chosen{.max_iterations =
                            options.max_iter.value_or(options.steps.value_or(default_step_count))};
  const std::int64_t step_count =
      std::min(chosen.max_iterations.value(), options.steps.value_or(INT64_MAX));

  Objective objective(problem.train, problem.spec.loss,
                      make_first_order_parameterization(problem.columns, problem.spec));
  const Parameterization& parameterization = objective.get_parameterization();
  RegressionFunction function(objective, problem.spec.standardizes, step_count);
  // Half of the stability limit 2/L: the largest rate that overshoots in no direction.
  const auto compute_safe_rate = [&] { return 1 / function.get_lipschitz_constant(); };
  const BatchSettings settings{resolve_schedule(options, step_count, step_count, compute_safe_rate),
                               options.momentum.value_or(0),
                               step_count,
                               {options.tol, options.steps ? 0 : default_relative_tolerance}};
  chosen.schedule = settings.schedule;

  std::optional<PathRecorder> path_recorder =
      make_path_recorder(should_record_path(options), problem.train.get_shape());
  RunLog log(monitor, path_recorder ? &*path_recorder : nullptr);
  std::optional<Objective> held_out;
  if (problem.validation != nullptr) {
    // With momentum, the loss oscillates over about 1/(1 − momentum) steps.
    const std::int64_t plateau_step_count = options.n_iter_no_change.value_or(
        std::llround(default_plateau_epoch_count / (1 - settings.momentum)));
    chosen.plateau_epoch_count = plateau_step_count;
    held_out.emplace(*problem.validation, objective.get_loss(), parameterization);
    log.enable_early_stopping(make_plateau_detector(options, plateau_step_count),
                              [&](const Vector& theta) {
                                return held_out->compute_loss(function.to_scaled_units(theta));
                              });
  }
  Random random(options.seed.value());
  const Vector initial =
      !start.empty()
          ? function.from_scaled_units(parameterization.to_scaled_units(start))
          : function.rotate_to_eigenbasis(make_initial_theta(parameterization, options, random));
  const Vector result = run_gradient_descent(function, initial, settings, log);
  const auto to_equations = [&](std::span<const double> theta) {
    return parameterization.to_original_units(function.to_scaled_units(as_vector(theta)));
  };
  log.report.path = extract_path(path_recorder, to_equations);
  return {to_equations(as_span(result)), std::move(log.report), chosen};
}

}  // namespace gradfit::solver
