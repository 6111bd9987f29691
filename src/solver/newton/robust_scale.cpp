#include "solver/newton/robust_scale.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "solver/newton/default_solver.hpp"
#include "solver/rounding.hpp"

namespace gradfit::solver {
namespace {

/// Epsilon in standard deviations, for 95% of the efficiency of least squares under normal errors.
constexpr double huber_tuning_constant = 1.345;
/// E[min(r², k²)] / k² for a standard normal r and k = `huber_tuning_constant`.
constexpr double normal_clipped_mean_square = 0.39257;

/// About 10 iterations suffice, unless over 20% of the rows are outliers.
constexpr int max_epsilon_iterations = 100;
constexpr double epsilon_tolerance = 1e-3;
constexpr int epsilon_digit_count = 3;  // The digits that `epsilon_tolerance` determines.
/// Limits each decrease of epsilon, so that the next fit starts with some inliers.
constexpr double min_epsilon_ratio = 1e-3;

/// The epsilon at which the mean squared clipped residual is `target_ratio` × epsilon², assuming
/// that the same rows are clipped. `inlier_fraction` is the fraction of rows that are not.
double compute_next_epsilon(Objective& objective, const Vector& theta, double inlier_fraction,
                            double target_ratio) {
  const double epsilon = objective.get_loss().parameter;
  const double outlier_fraction = 1 - inlier_fraction;

  const LossEvaluation spec{.point = {.curvature = CurvatureKind::expected},
                            .computes_pearson = true};
  const double current_ratio = objective.compute_sums(theta, spec).pearson / epsilon / epsilon;
  // The denominator is bounded below, since the step is far too long as `outlier_fraction` nears
  // `target_ratio`.
  const double growth = 1 + (current_ratio - target_ratio) /
                                std::max(target_ratio - outlier_fraction, target_ratio / 4);
  return epsilon * std::max(min_epsilon_ratio, std::sqrt(std::max(0.0, growth)));
}

/// If most targets equal `value`, the residual scale of the best fit is 0, and it would ignore all
/// other rows. In that case, estimates epsilon from those rows' distances to `value`.
std::optional<EpsilonEstimate> estimate_epsilon_for_tied_targets(const Problem& problem,
                                                                 Parameterization parameterization,
                                                                 double value) {
  constexpr double tie_tolerance = 1e-100;  // Relative to the standard deviation.
  const double deviation = problem.train.get_target_summary().standard_deviation;
  parameterization.scaling.target_shift = value;
  const auto make_objective = [&](double epsilon) {
    return Objective(problem.train, {Loss::huber, epsilon}, parameterization);
  };
  const double tie_fraction =
      make_objective(tie_tolerance * deviation).compute_sums({}, {}).sum_curvatures();
  constexpr double fraction_tolerance = 1e-12;  // Relative to the total weight.
  if (tie_fraction <= 0.5 + fraction_tolerance || tie_fraction >= 1 - fraction_tolerance) return {};

  double epsilon = huber_tuning_constant * deviation / std::sqrt(1 - tie_fraction);
  for (int iteration = 0; iteration < max_epsilon_iterations; ++iteration) {
    Objective objective = make_objective(epsilon);
    const double inlier_fraction = objective.compute_sums({}, {}).sum_curvatures();
    epsilon = compute_next_epsilon(objective, {}, inlier_fraction,
                                   (1 - tie_fraction) * normal_clipped_mean_square);
    if (std::abs(epsilon - objective.get_loss().parameter) <= epsilon_tolerance * epsilon) break;
  }
  return EpsilonEstimate{round_to_digits(epsilon, epsilon_digit_count),
                         {},
                         fmt::format("{:.3g}% of the targets are {}, so epsilon is estimated from "
                                     "the other targets' distances to "
                                     "that value",
                                     100 * tie_fraction, value)};
}

}  // namespace

EpsilonEstimate estimate_epsilon(const Problem& problem, const Equations& warm_start) {
  const Shape& shape = problem.train.get_shape();
  const double deviation = problem.train.get_target_summary().standard_deviation;
  const double min_epsilon = 1e-9 * deviation;  // Most rows may be fitted exactly.
  const double residual_dof_fraction =
      std::max(0.5, 1 - problem.effective_parameter_count.value_or(shape.get_parameter_count()) /
                            static_cast<double>(shape.row_count));

  const Parameterization parameterization = make_default_parameterization(problem);
  // The approximate median uses only a few rows, so it can miss 0, the most common tied value.
  for (const double value : std::set{0.0, parameterization.scaling.target_shift}) {
    if (deviation == 0) break;
    if (auto estimate = estimate_epsilon_for_tied_targets(problem, parameterization, value))
      return *estimate;
  }

  double epsilon = deviation > 0 ? huber_tuning_constant * deviation : 1;
  if (!warm_start.empty()) epsilon = problem.spec.loss.parameter;
  double previous_epsilon = epsilon;
  StartPoint start;
  for (int iteration = 0; iteration < max_epsilon_iterations; ++iteration) {
    Objective objective(problem.train, {Loss::huber, epsilon}, parameterization);
    double sample_passes = 0;
    if (iteration == 0) {
      start = !warm_start.empty() ? StartPoint{parameterization.to_scaled_units(warm_start),
                                               objective.compute_null_curvatures()}
                                  : compute_cold_start(objective, sample_passes);
    }
    // At this tolerance, the residuals have a relative error of about 1e-3.
    const MinimizerResult result = minimize(
        objective, start,
        {.tolerance = 1e-7, .max_iterations = default_max_iterations, .bounds = problem.bounds});
    if (iteration > 0 && result.report.status != Status::converged) {
      epsilon = previous_epsilon;  // A smaller epsilon would not converge either.
      break;
    }
    start = {result.point.theta, result.point.sums.curvatures};
    if (deviation == 0) break;
    const double next =
        compute_next_epsilon(objective, start.theta, result.point.sums.sum_curvatures(),
                             residual_dof_fraction * normal_clipped_mean_square);
    previous_epsilon = std::exchange(epsilon, std::max(next, min_epsilon));
    if (std::abs(epsilon - previous_epsilon) <= epsilon_tolerance * previous_epsilon) break;
  }
  EpsilonEstimate estimate{round_to_digits(epsilon, epsilon_digit_count),
                           parameterization.to_original_units(start.theta),
                           {}};
  // Relative to the standard deviation. With inexact fits, epsilon can stop decreasing near here.
  constexpr double degenerate_ratio = 1e-6;
  if (epsilon < degenerate_ratio * deviation) {
    estimate.note =
        "most rows are fitted almost exactly, so epsilon is tiny and all others count as outliers";
  }
  return estimate;
}

}  // namespace gradfit::solver
