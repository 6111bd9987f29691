#include "solver/first_order/settings.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "options/options.hpp"

namespace gradfit::solver {

Schedule choose_schedule(const Options& options, std::int64_t epoch_count) {
  // The adaptive schedule waits for a plateau before each of several rate reductions.
  constexpr std::int64_t min_plateau_count = 10;
  if (options.schedule) return *options.schedule;
  if (options.t0 || options.t1) return Schedule::inverse_time;
  if (options.power) return Schedule::inverse_power;
  if (options.learning_rate || !is_stochastic(options)) return Schedule::constant;
  const bool has_enough_epochs = epoch_count / min_plateau_count >=
                                 options.n_iter_no_change.value_or(default_plateau_epoch_count);
  return has_enough_epochs && !options.steps ? Schedule::adaptive : Schedule::inverse_time;
}

RateSchedule resolve_schedule(const Options& options, std::int64_t step_count,
                              std::int64_t epoch_count,
                              const std::function<double()>& compute_safe_rate) {
  constexpr double default_power = 0.25;  // As in scikit-learn's SGDRegressor.
  const Schedule kind = choose_schedule(options, epoch_count);
  // The conventional t1 is 50. If t0 is not given, the rate decreases by that factor over the run.
  constexpr double conventional_t1 = 50;
  if (options.t0) return {kind, *options.t0, options.t1.value_or(conventional_t1), 0};
  const double rate = options.learning_rate ? *options.learning_rate : compute_safe_rate();
  if (!(rate > 0) || !std::isfinite(rate)) fail("{}", explain_no_stable_rate());
  if (kind != Schedule::inverse_time)
    return {kind, rate, 1,
            kind == Schedule::inverse_power ? options.power.value_or(default_power) : 0};
  const double t1 =
      options.t1.value_or(std::max(1.0, static_cast<double>(step_count) / conventional_t1));
  return {kind, rate * t1, t1, 0};
}

PlateauDetector make_plateau_detector(const Options& options, std::int64_t epoch_count) {
  constexpr double default_relative_tolerance = 1e-5;  // Well below the noise of a held-out loss.
  if (options.self_tuning == true)
    return {epoch_count, {{}, options.tol.value_or(default_relative_tolerance)}};
  return {epoch_count, {options.tol, default_relative_tolerance}};
}

Vector make_initial_theta(const Parameterization& parameterization, const Options& options,
                          Random& random) {
  const ColumnScaling& scaling = parameterization.scaling;
  Vector theta = Vector::Zero(scaling.get_parameter_count());
  for (Index i = 0; i < theta.size() && options.init == Init::uniform; ++i) {
    theta[i] = scaling.scale[i / scaling.output_count] == 0 ? 0 : random.draw_uniform();
  }
  return theta;
}

}  // namespace gradfit::solver
