#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "loss/loss.hpp"
#include "solver/first_order/first_order.hpp"
#include "solver/first_order/regression_function.hpp"
#include "solver/first_order/running_columns.hpp"
#include "solver/first_order/settings.hpp"
#include "solver/first_order/stochastic_descent.hpp"

namespace gradfit::solver {
namespace {

/// Returns the loss curvature from which the learning rate is chosen. A robust loss is nearly
/// linear over a typical residual, so it allows far longer steps than its maximum curvature
/// implies.
double estimate_effective_curvature(const Problem& problem, const ColumnSummary& target) {
  if (problem.train.get_shape().output_count > 1)
    return 0.5;  // Reached when two classes each have probability ½.
  const LossSpec& loss_spec = problem.spec.loss;
  const loss::Traits traits = loss::get_traits(loss_spec);
  if (traits.has_log_link) return estimate_max_loss_curvature(loss_spec, target);
  const double residual =
      std::hypot(target.standard_deviation, problem.spec.has_intercept ? 0 : target.mean) +
      loss_spec.parameter;
  if (traits.is_classification || !traits.has_bounded_derivative || residual == 0)
    return traits.max_curvature;
  const double secant = loss::compute_derivative(loss_spec, 0, 2 * residual) / residual;
  return secant > 0 ? secant : traits.max_curvature;
}

/// Resolves the SGD settings from the options and the checkpoint, and runs SGD.
class SgdSolver {
 public:
  SgdSolver(const Problem& problem, const Options& options, const Monitor& monitor)
      : problem_(problem),
        options_(options),
        is_self_tuning_(options.self_tuning == true),
        checkpoint_(options.resume.value_or(Checkpoint())),
        path_recorder_(make_path_recorder(should_record_path(options), problem.train.get_shape())),
        log_(monitor, path_recorder_ ? &*path_recorder_ : nullptr) {}

  Solution run(const Equations& start) && {
    // Parameters carry over in the scaled units of the earlier rows. In original units, an estimate
    // from the first few rows could be wrong by any factor.
    std::optional<Parameterization> previous_parameterization;
    if (is_self_tuning_ && checkpoint_.weight > 0) {
      previous_parameterization = make_running_parameterization();
      previous_parameterization->scaling.output_count = shape_.output_count;
    }
    Objective objective(problem_.train, problem_.spec.loss, choose_parameterization());
    const Parameterization& parameterization = objective.get_parameterization();
    SgdState state = make_initial_state(
        previous_parameterization ? *previous_parameterization : parameterization, start);

    resolve_steps_and_sampling();
    resolve_rate_schedule(objective);
    std::optional<Objective> held_out;
    if (problem_.validation != nullptr) {
      held_out.emplace(*problem_.validation, objective.get_loss(), parameterization);
      log_.enable_early_stopping(resolve_plateau_detector(), [&](const Vector& theta) {
        return held_out->compute_loss(theta);
      });
    } else if (should_stop_on_plateau()) {
      log_.enable_early_stopping(resolve_plateau_detector());
    }

    const Vector result = run_sgd(objective, settings_, state, log_);
    log_.report.path = extract_path(path_recorder_, [&](const auto& theta) {
      return parameterization.to_original_units(as_vector(theta));
    });
    checkpoint_.steps = state.step_count;
    checkpoint_.last.clear();
    if (options_.average)
      checkpoint_.last =
          flatten_equations(parameterization.to_original_units(as_vector(state.theta)));
    return {parameterization.to_original_units(result), std::move(log_.report), chosen_,
            std::move(checkpoint_)};
  }

 private:
  Parameterization make_running_parameterization() {
    const std::vector<ColumnSummary> summaries =
        get_running_summaries(checkpoint_, shape_.is_sparse);
    settings_.curvature = estimate_effective_curvature(problem_, summaries.back());
    return make_stochastic_parameterization(std::span(summaries).first(summaries.size() - 1),
                                            summaries.back(), settings_.curvature, problem_.spec);
  }

  /// Returns the parameterization. With self-tuning, also adds this batch to the checkpoint.
  Parameterization choose_parameterization() {
    const ColumnSummary& target = problem_.train.get_target_summary();
    settings_.curvature = estimate_effective_curvature(problem_, target);
    settings_.unit_weight = shape_.total_weight / static_cast<double>(shape_.row_count);
    if (!is_self_tuning_) return make_first_order_parameterization(problem_.columns, problem_.spec);
    add_batch(checkpoint_, problem_.columns, target, shape_);
    // Relative to its own mean weight, a batch of low weight would count as much as one of high
    // weight.
    settings_.unit_weight = checkpoint_.weight / static_cast<double>(checkpoint_.rows);
    return options_.resume ? make_running_parameterization()
                           : make_stochastic_parameterization(problem_.columns, target,
                                                              settings_.curvature, problem_.spec);
  }

  [[nodiscard]] SgdState make_initial_state(const Parameterization& parameterization,
                                            const Equations& start) const {
    // The seed depends on the step count, so each resumed epoch is shuffled differently.
    SgdState state{{}, {}, checkpoint_.steps, Random(options_.seed.value() + checkpoint_.steps)};
    state.theta.assign_range(start.empty()
                                 ? make_initial_theta(parameterization, options_, state.random)
                                 : parameterization.to_scaled_units(start));
    if (options_.average && !checkpoint_.last.empty()) {
      state.average = std::move(state.theta);
      state.theta.assign_range(parameterization.to_scaled_units(
          unflatten_equations(checkpoint_.last, shape_.output_count)));
    }
    return state;
  }

  void resolve_steps_and_sampling() {
    const auto row_count = static_cast<std::int64_t>(shape_.row_count);
    const std::int64_t batch_size = std::min(options_.batch_size.value_or(1), row_count);
    const std::int64_t steps_per_epoch = (row_count + batch_size - 1) / batch_size;
    const std::int64_t default_epoch_count = options_.resume ? 1 : default_max_iterations;
    epoch_count_ = options_.max_iter.value_or(
        options_.steps ? (*options_.steps - 1) / steps_per_epoch + 1 : default_epoch_count);
    settings_.batch_size = batch_size;
    settings_.max_step_count =
        std::min(std::min(epoch_count_, INT64_MAX / steps_per_epoch) * steps_per_epoch,
                 options_.steps.value_or(INT64_MAX));
    settings_.momentum = options_.momentum.value_or(0);
    settings_.first_averaged_step = options_.average.value_or(0);
    settings_.is_resumed = options_.resume.has_value();
    const bool defaults_to_replacement =
        choose_schedule(options_, epoch_count_) == Schedule::inverse_time && !is_self_tuning_;
    settings_.sampling = options_.sampling.value_or(defaults_to_replacement ? Sampling::replacement
                                                                            : Sampling::shuffle);
    chosen_.sampling = settings_.sampling;
    chosen_.batch_size = batch_size;
    if (!options_.resume) chosen_.max_iterations = epoch_count_;
  }

  void resolve_rate_schedule(Objective& objective) {
    const auto compute_safe_rate = [&] {
      // A bounded derivative cannot diverge on a row of large norm, so the mean norm can set the
      // rate.
      if (is_self_tuning_ && loss::get_traits(objective.get_loss()).has_bounded_derivative) {
        const double mean_squared_row_norm =
            settings_.unit_weight * objective.get_parameterization().mean_square.sum();
        return compute_max_stable_rate(objective, settings_, mean_squared_row_norm) / 2;
      }
      checkpoint_.largest_row =
          std::max(checkpoint_.largest_row, compute_max_squared_row_norm(objective));
      return compute_max_stable_rate(objective, settings_, checkpoint_.largest_row) / 2;
    };
    if (is_self_tuning_ && options_.resume) {
      // A stream has no known length, so its rate decays as 1/√t. If the decay started later, the
      // model would track only the last batch of a sorted stream.
      constexpr double steps_per_entry = 4;
      const double t1 = steps_per_entry * (shape_.entries_per_row + 1);
      settings_.schedule = {Schedule::inverse_power, compute_safe_rate() * std::sqrt(t1), t1, 0.5};
      return;
    }
    settings_.schedule =
        resolve_schedule(options_, settings_.max_step_count, epoch_count_, compute_safe_rate);
    // Self-tuned rates are meaningful only in the scaled units, so they are not reported.
    if (!is_self_tuning_) chosen_.schedule = settings_.schedule;
  }

  /// The loss of a long epoch has little noise, so self-tuning reduces the rate after fewer epochs.
  /// The run still ends only after `n_iter_no_change` epochs without improvement.
  PlateauDetector resolve_plateau_detector() {
    // Five epochs of this size average out the noise.
    constexpr double sufficient_row_count = 4000;
    const std::int64_t plateau_epoch_count = chosen_.plateau_epoch_count.emplace(
        options_.n_iter_no_change.value_or(default_plateau_epoch_count));
    if (!is_self_tuning_ || settings_.schedule.kind != Schedule::adaptive)
      return make_plateau_detector(options_, plateau_epoch_count);
    const auto epoch_count = static_cast<double>(plateau_epoch_count);
    const double epoch_fraction =
        std::min(1.0, sufficient_row_count / static_cast<double>(shape_.row_count));
    const double epochs_per_reduction = std::ceil(epoch_fraction * epoch_count);
    settings_.max_unimproved_reduction_count =
        std::llround(std::ceil(epoch_count / epochs_per_reduction));
    return make_plateau_detector(options_, std::llround(epochs_per_reduction));
  }

  [[nodiscard]] bool should_stop_on_plateau() const {
    const bool has_fixed_length = options_.steps || settings_.sampling == Sampling::replacement;
    return !options_.resume && (settings_.schedule.kind == Schedule::adaptive || options_.tol ||
                                options_.n_iter_no_change || !has_fixed_length);
  }

  const Problem& problem_;
  const Options& options_;
  const Shape& shape_ = problem_.train.get_shape();
  bool is_self_tuning_;
  Checkpoint checkpoint_;
  std::optional<PathRecorder> path_recorder_;
  RunLog log_;
  StochasticSettings settings_;
  ChosenSettings chosen_;
  std::int64_t epoch_count_ = 0;
};

}  // namespace

Solution solve_with_sgd(const Problem& problem, const Options& options, const Equations& start,
                        const Monitor& monitor) {
  return SgdSolver(problem, options, monitor).run(start);
}

}  // namespace gradfit::solver
