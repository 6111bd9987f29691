#include "solver/first_order/batch_descent.hpp"

#include <cmath>

namespace gradfit::solver {

namespace {

/// Distinguishes divergence from a temporary overshoot.
class DivergenceDetector {
 public:
  DivergenceDetector(DifferentiableFunction& function, const BatchSettings& settings,
                     const Point& initial)
      : function_(function),
        settings_(settings),
        initial_value_(initial.value),
        initial_gradient_norm_(initial.gradient.norm()) {}

  [[nodiscard]] double compute_max_stable_rate() const {
    return 2 * (1 + settings_.momentum) / function_.get_lipschitz_constant();
  }

  /// Records a step at `rate` from `previous_value` to `current`. Returns whether the run has
  /// diverged.
  bool detect_divergence(const Point& current, double previous_value, double rate, bool is_last) {
    constexpr double min_relative_increase = 1e-10;  // A smaller increase may be rounding error.
    // A decreasing rate can recover from large growth, but not from more than this.
    constexpr double max_growth_factor = 1e24;
    if (!std::isfinite(current.value)) return true;
    if (current.value > previous_value + min_relative_increase * std::abs(previous_value) &&
        is_unstable(rate))
      ++increase_count_;
    const bool is_constant = settings_.schedule.kind == Schedule::constant;
    if (function_.is_quadratic() && is_constant && function_.get_l1_weights().size() == 0) {
      // Divergence is then certain, but a few steps are kept to show it. At exactly the stability
      // limit, the iterate only oscillates.
      constexpr int max_increase_count = 3;
      if (is_last)
        return increase_count_ > 0 ||
               (2 * current.gradient.norm() > initial_gradient_norm_ && is_unstable(rate));
      return increase_count_ >= max_increase_count;
    }
    // Other losses lose curvature far from the optimum, and an L1 penalty can zero the
    // high-curvature columns, so an unstable start can still converge.
    constexpr int max_worse_step_count = 200;
    const bool is_worse = increase_count_ > 0 && current.value > initial_value_;
    worse_step_count_ = is_worse ? worse_step_count_ + 1 : 0;
    return is_worse && (is_last ||
                        current.value > max_growth_factor *
                                            (std::abs(initial_value_) + initial_gradient_norm_) ||
                        (is_constant && worse_step_count_ > max_worse_step_count));
  }

 private:
  [[nodiscard]] bool is_unstable(double rate) const {
    constexpr double relative_error = 1e-12;
    return !(rate < (1 - relative_error) * compute_max_stable_rate());
  }

  DifferentiableFunction& function_;
  const BatchSettings& settings_;
  double initial_value_;
  double initial_gradient_norm_;
  int increase_count_ = 0;
  int worse_step_count_ = 0;
};

}  // namespace

Vector run_gradient_descent(DifferentiableFunction& function, const Vector& start,
                            const BatchSettings& settings, RunLog& log) {
  Point current{start, 0, {}};
  function.evaluate(current);
  const double initial_value = current.value;
  log.record_iterate(0, start, initial_value, true);
  DivergenceDetector detector(function, settings, current);
  const Vector& l1 = function.get_l1_weights();
  Vector velocity = Vector::Zero(start.size());
  for (std::int64_t step = 0;; ++step) {
    const double rate = settings.schedule.compute_rate(step);
    const double previous_value = current.value;
    if (settings.momentum == 0) {
      current.theta -= rate * current.gradient;
    } else {
      velocity = settings.momentum * velocity - rate * current.gradient;
      current.theta += velocity;
    }
    for (Index j = 0; j < l1.size(); ++j) {
      const double thresholded = soft_threshold(current.theta[j], rate * l1[j]);
      velocity[j] += thresholded - current.theta[j];
      current.theta[j] = thresholded;
    }
    function.evaluate(current);

    const bool has_plateaued = log.record_epoch(current.theta, current.value);
    // A decreasing rate crosses the stability limit, where one step jumps to a point of equal loss.
    const bool may_be_oscillating =
        settings.schedule.kind != Schedule::constant && current.value > initial_value;
    const bool is_change_small = std::abs(current.value - previous_value) <
                                     settings.tolerance.get_threshold(current.value) ||
                                 (current.value == 0 && previous_value == 0);
    const bool should_stop = has_plateaued || (is_change_small && !may_be_oscillating);
    const bool is_last = should_stop || step + 1 >= settings.max_step_count;
    const bool has_diverged = detector.detect_divergence(current, previous_value, rate, is_last);
    log.record_iterate(step + 1, current.theta, current.value, is_last || has_diverged);
    if (has_diverged)
      return log.finish_diverged(settings.schedule.compute_rate(0),
                                 detector.compute_max_stable_rate(), current.theta);
    if (is_last) return log.finish_completed(should_stop, current.theta);
  }
}

}  // namespace gradfit::solver
