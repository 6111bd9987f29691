#include "solver/first_order/stochastic_descent.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "reduction/operations/max_row_norm.hpp"
#include "solver/first_order/regression_function.hpp"

namespace gradfit::solver {
namespace {

/// Distinguishes divergence from noise, using the objective after each epoch.
class EpochDivergenceDetector {
 public:
  EpochDivergenceDetector(const loss::Traits& traits, const StochasticSettings& settings,
                          double reference_value)
      : is_constant_(settings.schedule.kind == Schedule::constant),
        // A bounded derivative cannot amplify itself, so an unstable start can still converge.
        max_bad_epoch_count_(traits.has_bounded_derivative ? 20 : 2),
        // One batch of a stream is too little evidence.
        checks_last_epoch_((is_constant_ || !traits.has_bounded_derivative) &&
                           !settings.is_resumed) {
    // A stable run can fluctuate somewhat above a start that was already near the optimum. A
    // non-differentiable loss oscillates at any rate, so it has no limit.
    constexpr double max_value_ratio = 2;
    max_value_ = traits.has_kink ? infinity : max_value_ratio * reference_value;
  }

  /// Records one epoch's objective `value`. Returns whether the run appears to diverge.
  bool suspect_divergence(double value, bool is_last) {
    bad_epoch_count_ = value > max_value_ ? bad_epoch_count_ + 1 : 0;
    return (is_constant_ && bad_epoch_count_ > max_bad_epoch_count_) ||
           (checks_last_epoch_ && is_last && bad_epoch_count_ > 0);
  }

 private:
  bool is_constant_;
  int max_bad_epoch_count_;
  bool checks_last_epoch_;
  double max_value_;
  int bad_epoch_count_ = 0;
};

}  // namespace

double compute_max_squared_row_norm(Objective& objective) {
  return objective.get_shape().total_weight *
         objective.get_dataset().reduce(MaxRowNorm{&objective.get_scaling()}).squared_norm;
}

double compute_max_stable_rate(Objective& objective, const StochasticSettings& settings,
                               double max_squared_row_norm) {
  const Parameterization& parameterization = objective.get_parameterization();
  const double penalty = parameterization.l2.maxCoeff();
  double curvature = settings.curvature * max_squared_row_norm / settings.unit_weight + penalty;
  if (settings.batch_size > 1) {
    // A mini-batch's curvature lies between one row's and the full batch's (Gower et al., 2019).
    const double full_batch_curvature =
        objective.get_loss_traits().is_smooth && !objective.get_loss_traits().has_epsilon
            ? RegressionFunction(objective, false, 0).get_lipschitz_constant()
            : settings.curvature * parameterization.mean_square.sum() + penalty;
    curvature = full_batch_curvature +
                (curvature - full_batch_curvature) / static_cast<double>(settings.batch_size);
  }
  // With zero curvature the parameters do not move, so any rate is stable.
  return curvature == 0 ? 1 : 2 * (1 - settings.momentum) / curvature;
}

Vector run_sgd(Objective& objective, const StochasticSettings& settings, SgdState& state,
               RunLog& log) {
  constexpr double rate_divisor = 5;  // As in scikit-learn.
  // The noise is then below a hundred-thousandth of the loss.
  constexpr int max_reduction_count = 8;
  // A decreasing rate can recover from a residual many times the initial one, but not from this
  // factor.
  constexpr double max_growth_factor = 1e12;

  const Parameterization& parameterization = objective.get_parameterization();
  const auto compute_objective = [&](const Vector& theta) {
    return objective.compute_loss(theta) + objective.compute_penalty(theta);
  };
  const auto row_count = static_cast<std::int64_t>(objective.get_shape().row_count);
  const std::int64_t steps_per_epoch = (row_count + settings.batch_size - 1) / settings.batch_size;
  const double start_value = compute_objective(as_vector(state.theta));
  log.record_iterate(state.step_count, as_vector(state.theta), start_value, true);
  const double reference_value = std::max(start_value, objective.get_null_loss_scale());
  const double initial_rate = settings.schedule.compute_rate(state.step_count);
  const loss::Traits traits = objective.get_loss_traits();
  EpochDivergenceDetector detector(traits, settings, reference_value);

  ColumnScaling scaling = parameterization.scaling;
  scaling.weight_scale = 1 / settings.unit_weight;
  SgdSettings epoch{.loss = objective.get_loss(),
                    .scaling = &scaling,
                    .l2 = as_span(parameterization.l2),
                    .l1 = as_span(parameterization.l1),
                    .schedule = settings.schedule,
                    .momentum = settings.momentum,
                    .batch_size = static_cast<std::size_t>(settings.batch_size),
                    .sampling = settings.sampling,
                    .first_averaged_step = settings.first_averaged_step,
                    .max_derivative = traits.has_bounded_derivative || reference_value == 0
                                          ? std::numeric_limits<double>::max()
                                          : max_growth_factor * std::sqrt(reference_value),
                    .path_recorder = log.path_recorder};
  int reduction_count = 0;
  std::int64_t unimproved_reduction_count = 0;
  for (std::int64_t remaining_step_count = settings.max_step_count;;) {
    const std::int64_t step_count = std::min(steps_per_epoch, remaining_step_count);
    const std::int64_t drawn_row_count = step_count * settings.batch_size;
    epoch.row_count = settings.sampling == Sampling::replacement
                          ? drawn_row_count
                          : std::min(drawn_row_count, row_count);
    objective.get_dataset().run_sgd(epoch, state);
    remaining_step_count -= step_count;
    const Vector theta = as_vector(get_current_parameters(epoch, state));
    const double value = compute_objective(theta);

    bool should_stop = log.record_epoch(theta, value);
    if (should_stop && epoch.schedule.kind == Schedule::adaptive) {
      unimproved_reduction_count =
          log.has_improved_between_plateaus() ? 0 : unimproved_reduction_count + 1;
      should_stop = unimproved_reduction_count >= settings.max_unimproved_reduction_count ||
                    ++reduction_count > max_reduction_count;
      epoch.schedule.rate /= rate_divisor;
    }
    const bool is_last = should_stop || remaining_step_count == 0;
    const bool has_diverged = state.has_diverged || !std::isfinite(value);
    log.record_iterate(state.step_count, theta, value, is_last);
    if (has_diverged || detector.suspect_divergence(value, is_last)) {
      const double max_stable_rate =
          compute_max_stable_rate(objective, settings, compute_max_squared_row_norm(objective));
      if (has_diverged || !(initial_rate < max_stable_rate))
        return log.finish_diverged(initial_rate, max_stable_rate, theta);
    }
    if (is_last) return log.finish_completed(should_stop, theta);
  }
}

}  // namespace gradfit::solver
