#include "solver/cross_validation/candidates.hpp"

#include <algorithm>
#include <cmath>

#include "solver/proximal/duality_gap.hpp"
#include "solver/unpenalized/unpenalized_fit.hpp"

namespace gradfit::solver {
namespace {

/// Returns descending values from about `from` to about `to`. They are powers of 10^(1/per_decade),
/// so that similar data gets the same candidates.
std::vector<double> make_descending_log_grid(double from, double to, int per_decade) {
  constexpr int max_decade_count = 16;  // Unscaled columns can differ by any factor.
  const int first = static_cast<int>(std::ceil(per_decade * std::log10(from)));
  const int step_count = std::clamp(static_cast<int>(per_decade * std::log10(from / to)), 1,
                                    per_decade * max_decade_count);
  std::vector<double> values;
  for (int step = first; step >= first - step_count; --step)
    values.push_back(std::pow(10.0, static_cast<double>(step) / per_decade));
  return values;
}

/// Column statistics in the units of the penalty.
struct ColumnScales {
  double min_variance = HUGE_VAL;  ///< The low variance of a rare level is not counted.
  double max_variance = 0;
  double total_variance = 0;
  double max_gradient = 0;  ///< In magnitude, at the null model.
};

/// A penalty factor f is equivalent to dividing its column by f^`factor_power`, where the power is
/// 1 for the L1 penalty and 1/2 for the L2 penalty.
ColumnScales compute_column_scales(const Objective& objective, const Evaluation& null_model,
                                   double factor_power) {
  const Parameterization& parameterization = objective.get_parameterization();
  const Vector& factors = parameterization.penalty_factors;
  const CenteredGradient gradient(objective, null_model);
  ColumnScales scales;
  for (Index j = 0; j + 1 < parameterization.mean.size(); ++j) {
    if (objective.is_unpenalized(j)) continue;
    const double unit = parameterization.penalty_scale[j] *
                        (factors.size() > 0 ? std::pow(factors[j], factor_power) : 1);
    const double mean = objective.has_intercept() ? parameterization.mean[j] : 0;
    const double variance = (parameterization.mean_square[j] - mean * mean) / unit / unit;
    if (!std::isnormal(variance) || variance < 0) continue;
    scales.min_variance =
        std::min(scales.min_variance,
                 std::max(variance, std::pow(parameterization.max_abs[j] / unit, 2) / 100));
    scales.max_variance = std::max(scales.max_variance, variance);
    scales.total_variance += variance;
    for (Index k = 0; k < objective.get_output_count(); ++k)
      scales.max_gradient = std::max(scales.max_gradient, std::abs(gradient(j, k)) / unit);
  }
  if (!std::isnormal(scales.total_variance)) return {1, 1, 1, 1};
  scales.min_variance = std::min(scales.min_variance, scales.max_variance);
  if (!std::isnormal(scales.max_gradient)) scales.max_gradient = 1;
  return scales;
}

}  // namespace

std::vector<PenaltyPath> make_candidate_paths(Objective& objective, Penalty requested,
                                              std::span<const Interval> bounds) {
  const Evaluation null_model = objective.evaluate(
      objective.has_unpenalized_features() ? fit_unpenalized_features(objective, bounds).point.theta
                                           : objective.compute_null_model());
  const ColumnScales scales = compute_column_scales(objective, null_model, 0.5);
  const ColumnScales l1_scales = compute_column_scales(objective, null_model, 1);
  const auto row_count = static_cast<double>(objective.get_shape().row_count);
  const double curvature = as_vector(objective.compute_null_curvatures()).mean();
  // From shrinking every direction by a factor of 100, down to 1e-4 times one row's curvature.
  const std::vector<double> l2_grid =
      make_descending_log_grid(100 * curvature * scales.total_variance,
                               1e-4 * curvature * scales.min_variance / row_count, 3);
  // For the squared loss, extra candidates cost almost nothing.
  const std::vector<double> l1_grid = make_descending_log_grid(
      l1_scales.max_gradient,
      1e-4 * l1_scales.max_gradient * std::sqrt(l1_scales.min_variance / l1_scales.max_variance),
      objective.is_quadratic() ? 12 : 6);

  std::vector<PenaltyPath> paths;
  if (requested.l1 != cross_validated) {
    PenaltyPath& path = paths.emplace_back();
    for (const double l2 : l2_grid) path.push_back({requested.l1, l2});
    return paths;
  }
  // If both are tuned, each path keeps their ratio fixed. At an `l2_ratio` of 1, the L2 penalty
  // halves a coefficient at the strength where the L1 penalty just zeroes it.
  const bool tunes_both = requested.l2 == cross_validated;
  for (const double l2_ratio : tunes_both ? std::vector{0.0, 1.0, 10.0, 100.0} : std::vector{0.0}) {
    PenaltyPath& path = paths.emplace_back();
    for (const double l1 : l1_grid)
      path.push_back({l1, tunes_both
                              ? l2_ratio * curvature * scales.max_variance * l1 / l1_grid.front()
                              : requested.l2});
  }
  return paths;
}

}  // namespace gradfit::solver
