#include "gradfit/minimize.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/random.hpp"
#include "solver/first_order/batch_descent.hpp"
#include "solver/user_function/probe.hpp"

namespace gradfit {
namespace {

using solver::Index;
using solver::Point;
using solver::Vector;

constexpr double relative_rounding_error = 4 * solver::machine_epsilon;

void validate_arguments(std::span<const double> start, const MinimizeOptions& options) {
  if (start.empty() || !solver::as_vector(start).allFinite())
    fail("the start must have at least one coordinate, and all must be finite");
  const double rate = options.learning_rate.value_or(1);
  if (!(rate > 0) || std::isinf(rate))
    fail("learning_rate must be finite and greater than 0, got {}", rate);
  if (!(options.momentum >= 0 && options.momentum < 1))
    fail("momentum must be at least 0 and less than 1, got {}", options.momentum);
  if (options.max_iter < 1) fail("max_iter must be a positive integer, got {}", options.max_iter);
  if (!(options.tol.value_or(0) >= 0)) fail("tol must be a number of at least 0");
  if (options.bounds.size() > 1 && options.bounds.size() != start.size()) {
    fail("there are {} bounds for {} coordinates; give one range, or one for each",
         options.bounds.size(), start.size());
  }
  for (const auto& [low, high] : options.bounds) {
    if (!(low <= high) || !std::isfinite(high - low))
      fail("the bounds {} to {} are not a finite range; give the lower bound first", low, high);
  }
}

/// Returns a uniform random point within `options.bounds`, or without bounds in a box around
/// `start`.
Vector draw_start(std::span<const double> start, const MinimizeOptions& options, Random& random) {
  Vector x(start.size());
  for (std::size_t j = 0; j < start.size(); ++j) {
    const double radius = 2 * std::max(1.0, std::abs(start[j]));
    const auto [low, high] = options.bounds.empty()
                                 ? std::pair(start[j] - radius, start[j] + radius)
                                 : options.bounds[j % options.bounds.size()];
    x[static_cast<Index>(j)] = low + (high - low) * random.draw_uniform();
  }
  return x;
}

/// Runs gradient descent from one start, as a sequence of segments that each have a constant rate.
class DescentRunner {
 public:
  DescentRunner(solver::UserFunction function, const MinimizeOptions& options, const Vector& start)
      : function_(std::move(function)), options_(options), current_{start, 0, {}} {
    function_.evaluate(current_);
    add_point(solver::as_span(start), current_.value);
  }

  Descent run() && {
    if (!std::isfinite(current_.value) || !current_.gradient.allFinite()) {
      descent_.message =
          "the function or its gradient is not finite at the start; choose another start";
      return std::move(descent_);
    }
    if (options_.learning_rate) {
      accept_segment(run_segment(*options_.learning_rate, options_.max_iter));
    } else {
      descend_with_adaptive_rate();
      restart_from_lower_points();
    }
    determine_status();
    return std::move(descent_);
  }

 private:
  struct Segment {
    Report report;
    PathRecorder path_recorder;
    double rate = 0;
  };

  [[nodiscard]] std::int64_t count_remaining_steps() const {
    return options_.max_iter + 1 - std::ssize(descent_.values);
  }

  [[nodiscard]] solver::Tolerance make_tolerance(double rate) const {
    // A relative tolerance is never met at a minimum of 0, so this fraction of the total decrease
    // is added.
    constexpr double decrease_fraction = relative_rounding_error * relative_rounding_error;
    const double total_decrease =
        std::max(descent_.values.front() - current_.value, rate * current_.gradient.squaredNorm());
    return {options_.tol, relative_rounding_error, decrease_fraction * total_decrease};
  }

  void add_point(std::span<const double> x, double value) {
    descent_.points.append_range(x);
    descent_.values.push_back(value);
  }

  /// Runs up to `step_count` steps at `rate` from the current point, which it leaves unchanged.
  Segment run_segment(double rate, std::int64_t step_count) {
    Segment segment{{}, {}, rate};
    const Monitor silent_monitor;
    solver::RunLog log(silent_monitor, &segment.path_recorder);
    run_gradient_descent(
        function_, current_.theta,
        {{Schedule::constant, rate}, options_.momentum, step_count, make_tolerance(rate)}, log);
    segment.report = std::move(log.report);
    return segment;
  }

  /// Appends the iterates of `segment` to the result, and moves to its last one.
  void accept_segment(Segment segment) {
    for (const PathRecorder::Snapshot& snapshot :
         std::span(segment.path_recorder.snapshots).subspan(1))
      add_point(snapshot.theta, snapshot.value.value());
    current_.theta = solver::as_vector(segment.path_recorder.snapshots.back().theta);
    function_.evaluate(current_);
    last_report_ = std::move(segment.report);
    rate_ = segment.rate;
  }

  /// Runs segments of doubling length. Each uses the reciprocal of the curvature at its start as
  /// the rate, and is repeated with a smaller rate if the value increases.
  void descend_with_adaptive_rate() {
    // Compared with this many steps, estimating the curvature is cheap.
    constexpr std::int64_t max_segment_length = 256;
    constexpr int max_reduction_count = 60;  // Spans any plausible rate.
    constexpr double rate_divisor = 4;
    for (std::int64_t step_count = 1; count_remaining_steps() > 0;
         step_count = std::min(max_segment_length, 2 * step_count)) {
      const auto [min_curvature, max_curvature] =
          function_.estimate_curvature_range(current_.theta);
      // Where the function is linear, this limits the step length to the norm of the point.
      const double relative_gradient_norm =
          current_.gradient.norm() / std::max(1.0, current_.theta.norm());
      double rate = 1 / std::max({max_curvature, -min_curvature, relative_gradient_norm});
      if (!std::isnormal(rate)) rate = 1;
      for (int reduction_count = 0;; ++reduction_count, rate /= rate_divisor) {
        Segment segment = run_segment(rate, std::min(step_count, count_remaining_steps()));
        if (!is_nonincreasing(segment) && reduction_count < max_reduction_count) continue;
        accept_segment(std::move(segment));
        break;
      }
      if (last_report_.stopped_early || last_report_.status == Status::diverged) return;
    }
  }

  /// Escapes saddles and plateaus: jumps to a lower point that probing finds, and resumes the
  /// descent. Used only if the user set no rate.
  void restart_from_lower_points() {
    constexpr int max_restart_count = 100;
    for (int restart_count = 0; restart_count < max_restart_count && last_report_.stopped_early &&
                                count_remaining_steps() > 1;
         ++restart_count) {
      std::optional<Point> lower =
          solver::probe_neighborhood(function_, current_, compute_min_decrease()).lower_point;
      if (!lower) return;
      function_.evaluate(current_ = std::move(*lower));
      add_point(solver::as_span(current_.theta), current_.value);
      descend_with_adaptive_rate();
    }
  }

  /// Returns the smallest decrease that matters: a small fraction of the total decrease, or the gap
  /// that `tol` typically leaves.
  [[nodiscard]] double compute_min_decrease() const {
    constexpr double min_relative_gap = 1e-10;  // As for the default solver.
    constexpr double max_relative_gap = 1e-4;   // As for a regression by gradient descent.
    const double total_decrease = std::max(0.0, descent_.values.front() - current_.value);
    return std::max(
        min_relative_gap * total_decrease,
        std::min(max_relative_gap * total_decrease, options_.tol.value_or(0) / max_relative_gap));
  }

  /// Whether no step of `segment` increases the value. With momentum, each value is compared with
  /// the segment's first.
  [[nodiscard]] bool is_nonincreasing(const Segment& segment) const {
    const auto& snapshots = segment.path_recorder.snapshots;
    const auto is_increase = [&](const PathRecorder::Snapshot& from,
                                 const PathRecorder::Snapshot& to) {
      const double reference_value = options_.momentum > 0 ? current_.value : from.value.value();
      return !(to.value.value() <=
               reference_value + relative_rounding_error * std::abs(reference_value));
    };
    return std::ranges::adjacent_find(snapshots, is_increase) == snapshots.end();
  }

  void set_status(Status status, std::string message) {
    descent_.status = status;
    descent_.message = std::move(message);
  }

  /// Sets the final status and message.
  void determine_status() {
    // No sensibly scaled function has its minimum there.
    constexpr double max_plausible_magnitude = 1e100;
    const double last_finite = descent_.values.rbegin()[std::isfinite(current_.value) ? 0 : 1];
    const bool is_implausibly_large =
        last_finite < -max_plausible_magnitude || current_.theta.norm() > max_plausible_magnitude;
    if (last_finite < descent_.values.front() &&
        (current_.value == -INFINITY || is_implausibly_large))
      return set_status(
          Status::diverged,
          "the value decreases without bound, so there is no minimum in this direction");
    if (last_report_.status != Status::diverged) return classify_final_point();
    set_status(
        Status::diverged,
        options_.learning_rate
            ? fmt::format("the learning rate {:g} makes the value grow, or leaves the function's "
                          "domain; use a smaller rate, or omit it to have one chosen automatically",
                          rate_)
            : "the descent reached the boundary of the function's domain, where the gradient is "
              "undefined");
  }

  /// Whether the last step changed the value far less than its gradient predicts.
  [[nodiscard]] bool is_oscillating() const {
    constexpr double min_change_ratio = 1000;
    const double change = std::abs(descent_.values.rbegin()[0] - descent_.values.rbegin()[1]);
    const double predicted_change = rate_ * current_.gradient.squaredNorm();
    return predicted_change > min_change_ratio * change &&
           predicted_change >
               compute_min_decrease() + relative_rounding_error * std::abs(current_.value);
  }

  /// Sets the status of a descent that did not diverge, by probing around its final point.
  void classify_final_point() {
    // Relative to the maximum curvature, and above the error of the finite differences.
    constexpr double negative_curvature_threshold = 1e-3;
    const solver::ProbeResult neighborhood =
        solver::probe_neighborhood(function_, current_, compute_min_decrease());
    if (neighborhood.has_kink)
      return set_status(Status::completed,
                        "the descent ended at a non-differentiable point, where it can stall; "
                        "smooth the function");
    if (neighborhood.lower_point && is_oscillating())
      return set_status(Status::completed,
                        "the descent oscillates between points of equal value; use a smaller rate");
    if (neighborhood.lower_point && !last_report_.stopped_early) {
      return set_status(
          Status::completed,
          fmt::format(
              "the descent had not converged after {} steps; raise max_iter, or add momentum",
              options_.max_iter));
    }
    const auto [min_curvature, max_curvature] = function_.estimate_curvature_range(current_.theta);
    const bool is_saddle = current_.theta.size() > 1 && max_curvature > 0 &&
                           min_curvature < -negative_curvature_threshold * max_curvature;
    if (neighborhood.lower_point && current_.gradient.norm() > 0 && min_curvature > 0) {
      return set_status(
          Status::completed,
          fmt::format("the steps became too small, although a point with the lower value {:.6g} is "
                      "reachable; use a larger rate or a smaller tol",
                      neighborhood.lower_point->value));
    }
    if (neighborhood.lower_point || is_saddle)
      return set_status(Status::stalled,
                        "the descent stopped at a maximum, saddle or inflection point; choose "
                        "another start, or omit the rate");
    if (neighborhood.is_flat)
      return set_status(Status::stalled,
                        "the function is constant around the final point; choose another start");
    if (neighborhood.has_asymptote)
      return set_status(Status::stalled,
                        "the value decreases asymptotically, and has no minimum in this direction");
    set_status(Status::converged, "");
  }

  solver::UserFunction function_;
  const MinimizeOptions& options_;
  Point current_;
  Descent descent_;
  Report last_report_;
  double rate_ = 0;
};

/// Checks the gradient at `start` and at a perturbed point, because many incorrect gradients are
/// correct at a round start such as 0.
void check_gradient_near(solver::UserFunction function, const Vector& start) {
  constexpr double relative_perturbation = 0.01;
  function.check_gradient(start);
  Random random(0);
  function.check_gradient(start.unaryExpr([&](double x) {
    return x + relative_perturbation * (x == 0 ? 1 : x) * (1 + random.draw_uniform());
  }));
}

}  // namespace

Minimum minimize(const ValueFunction& function, std::span<const double> start,
                 const GradientFunction& gradient, const MinimizeOptions& options,
                 const Monitor& monitor) {
  validate_arguments(start, options);
  const solver::UserFunction wrapped(function, gradient, monitor);
  if (gradient && options.check_gradient) check_gradient_near(wrapped, solver::as_vector(start));
  Minimum minimum;
  Random random(options.seed);
  for (std::size_t k = 0; k <= options.restarts; ++k) {
    const Vector initial =
        k == 0 ? Vector(solver::as_vector(start)) : draw_start(start, options, random);
    const Descent& descent =
        minimum.descents.emplace_back(DescentRunner(wrapped, options, initial).run());
    if (descent.status == Status::diverged) continue;
    if (!minimum.x.empty() && descent.values.back() >= minimum.value) continue;
    minimum.x.assign(descent.points.end() - std::ssize(start), descent.points.end());
    minimum.value = descent.values.back();
    minimum.status = descent.status;
    minimum.best = k;
  }
  if (minimum.x.empty()) minimum.value = NAN;
  return minimum;
}

}  // namespace gradfit
