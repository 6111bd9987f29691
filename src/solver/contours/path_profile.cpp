#include "solver/contours/path_profile.hpp"

#include <cmath>
#include <memory>
#include <optional>

#include "loss/loss.hpp"
#include "options/options.hpp"
#include "solver/contours/contour_grid.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {
namespace {

/// Estimates the mean loss at many points. On large data the curvature comes from a row sample, and
/// the value and gradient at one reference point from all rows, so the minimum is not displaced.
class LossEstimator {
 public:
  /// With `is_reference_evaluated`, `reference` already holds the objective's value and gradient,
  /// which saves the pass over all rows.
  LossEstimator(Dataset& data, const LossSpec& loss_spec, const Parameterization& parameterization,
                const Point& reference, bool is_reference_evaluated)
      : objective_(std::in_place, data, loss_spec, parameterization) {
    // The passes for one plot then take about 0.1 s: a thousand passes, or far fewer for a
    // quadratic.
    const double max_value_count = objective_->is_quadratic() ? 2e6 : 2e5;
    constexpr double sampled_value_count = 4e4;
    constexpr double min_row_count = 400;  // The curvature is then accurate to about 10%.
    constexpr double values_per_loss = 10;
    const Shape& shape = data.get_shape();
    const double values_per_row =
        (shape.entries_per_row + values_per_loss) * static_cast<double>(shape.output_count);
    const double sampled_row_count = std::max(min_row_count, sampled_value_count / values_per_row);
    if (static_cast<double>(shape.row_count) <=
        std::max(2 * sampled_row_count, max_value_count / values_per_row))
      return;

    const Point on_all_rows =
        is_reference_evaluated ? reference : Point(objective_->evaluate(reference.theta));
    sample_ = data.sample_rows(static_cast<std::size_t>(sampled_row_count),
                               loss::get_traits(loss_spec).is_classification);
    objective_.emplace(*sample_, loss_spec, parameterization);
    const Point on_sample = objective_->evaluate(reference.theta);
    correction_ = {reference.theta, on_all_rows.value - on_sample.value,
                   on_all_rows.gradient - on_sample.gradient};
  }

  [[nodiscard]] bool is_sampled() const { return sample_ != nullptr; }

  double estimate_loss(const Vector& theta) {
    const double loss = objective_.value().compute_loss(theta);
    if (!sample_) return loss;
    return std::max(0.0,
                    loss + correction_.value + correction_.gradient.dot(theta - correction_.theta));
  }

  double estimate_objective(const Vector& theta) {
    return estimate_loss(theta) + objective_.value().compute_penalty(theta);
  }

 private:
  std::unique_ptr<Dataset> sample_;
  std::optional<Objective> objective_;
  Point correction_;
};

}  // namespace

PathProfile compute_path_profile(const Report& report, Dataset& train, Dataset* held_out,
                                 std::span<const ColumnSummary> columns, const Options& options,
                                 std::span<const double> penalty_factors, bool is_fitted_data) {
  // A diverging path is truncated at this growth, because further steps would shrink the rest of
  // the plot to a point.
  constexpr double max_growth_factor = 100;
  // Above this, even a pass over a sample is slow.
  constexpr std::size_t large_parameter_count = 10'000;
  ObjectiveSpec spec = get_objective_spec(options);
  spec.penalty_factors = penalty_factors;
  const Parameterization parameterization = make_first_order_parameterization(columns, spec);
  const bool has_diverged = report.status == Status::diverged;
  const bool is_optimum = is_fitted_data && report.status == Status::converged &&
                          options.solver == Solver::automatic && options.l1.value_or(0) == 0 &&
                          !has_bounds(options);
  const Vector reference_theta = parameterization.to_scaled_units(
      (has_diverged ? report.path.front() : report.path.back()).equations);
  const Point reference{reference_theta, report.objective, Vector::Zero(reference_theta.size())};
  LossEstimator loss(train, get_loss_spec(options), parameterization, reference, is_optimum);
  std::optional<LossEstimator> held_out_loss;
  if (held_out != nullptr)
    held_out_loss.emplace(*held_out, get_loss_spec(options), parameterization, reference, false);

  PathProfile result;
  result.is_estimated = loss.is_sampled();
  Path path;
  for (const Waypoint& point : report.path) {
    const Vector theta = parameterization.to_scaled_units(point.equations);
    const double value = point.objective ? *point.objective : loss.estimate_objective(theta);
    if (!theta.allFinite() || !std::isfinite(value)) break;
    path.emplace_back(theta.begin(), theta.end());
    result.steps.push_back(point.step);
    result.objectives.push_back(value);
    if (held_out_loss) result.held_out_losses.push_back(held_out_loss->estimate_loss(theta));
    if (has_diverged && path.size() > 2 && value > max_growth_factor * result.objectives.front())
      break;
  }
  if (path.empty()) return result;
  const std::size_t output_count = train.get_shape().output_count;
  for (std::size_t i = 0; i < path[0].size(); ++i) {
    if (parameterization.scaling.scale[i / output_count] != 0) result.free_parameters.push_back(i);
  }
  ContourSettings settings{.free_parameters = result.free_parameters,
                           .allows_unequal_scales = options.standardize != true};
  if (result.free_parameters.size() > large_parameter_count) settings.max_points_per_axis /= 3;
  if (result.free_parameters.size() == 2 && options.intercept == true)
    std::swap(settings.free_parameters[0], settings.free_parameters[1]);
  if (result.free_parameters.size() == 2) result.free_parameters = settings.free_parameters;
  result.contour_grid = compute_contour_grid(
      [&](std::span<const double> theta) { return loss.estimate_objective(as_vector(theta)); },
      {&path, 1}, settings);
  return result;
}

}  // namespace gradfit::solver
