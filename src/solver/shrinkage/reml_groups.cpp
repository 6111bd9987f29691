#include "solver/shrinkage/reml_groups.hpp"

#include <algorithm>
#include <numbers>
#include <ranges>

namespace gradfit::solver {
namespace {

/// Returns the pooled variance of all categories, as a multiple of the variance that
/// `GroupScale::neutral_l2` implies under a dispersion of 1.
double compute_pooled_variance(std::span<const Group> groups, std::span<const double> penalties) {
  double sum = 0;
  double count = 0;
  for (const auto& [group, penalty] : std::views::zip(groups, penalties)) {
    if (group.prior_weight == 0 || group.feature_count == 0) continue;
    sum += penalty * group.neutral_l2 / group.l2;
    count += group.effective_parameters;
  }
  return count > 0 ? sum / count : 0;
}

}  // namespace

double compute_known_dispersion(const Shape& shape) {
  return 1 / std::max(static_cast<double>(shape.row_count), shape.total_weight);
}

double estimate_inside_fraction(double epsilon, double mean_magnitude) {
  return std::erf(epsilon / (mean_magnitude * std::sqrt(std::numbers::pi)));
}

std::vector<Group> make_groups(const PenaltyGroups& partition, const GroupScales& scales,
                               const Objective& objective) {
  const double max_curvature = as_vector(objective.compute_null_curvatures()).mean();
  const double curvature =
      max_curvature * (objective.get_loss_traits().has_epsilon
                           ? estimate_inside_fraction(
                                 objective.get_loss().parameter,
                                 objective.get_dataset().get_target_summary().standard_deviation)
                           : 1);
  std::vector<Group> groups;
  for (const auto& [scale, is_estimated] : std::views::zip(scales.groups, partition.is_estimated)) {
    groups.push_back({{scale.feature_count, curvature * scale.neutral_l2, curvature * scale.weak_l2,
                       curvature * scale.start_l2, max_curvature * scale.max_l2, scale.is_smooth},
                      is_estimated});
    if (scale.is_smooth || (partition.smooth && !is_estimated)) groups.back().prior_weight = 0;
  }
  if (const auto& smooth = partition.smooth) {
    groups[smooth->base_group].fixed_l2 =
        smooth->base_precision * compute_known_dispersion(objective.get_shape());
    if (smooth->explicit_l2 > 0) groups.back().fixed_l2 = smooth->explicit_l2;
  }
  if (partition.has_numeric_group) groups.back().prior_weight = 0;
  return groups;
}

double count_effective_parameters(std::span<const Group> groups, bool is_estimated) {
  double count = 0;
  for (const Group& group : groups)
    count += group.is_estimated == is_estimated ? group.effective_parameters : 0;
  return count;
}

double PenaltyUpdater::update_penalties(std::span<const double> penalties, double dispersion,
                                        double unexplained_fraction, std::span<Group> groups) {
  const double pooled_variance = compute_pooled_variance(groups, penalties) / dispersion;

  // The fixed-point update of each log(l2), and its weight in the restricted log-likelihood.
  Vector residuals = Vector::Zero(std::ssize(groups));
  Vector weights = residuals;
  for (Index k = 0; k < residuals.size(); ++k) {
    Group& group = groups[k];
    if (group.feature_count == 0 || group.fixed_l2 > 0) continue;
    if (!group.is_estimated) {
      group.set_l2(group.weak_l2 * unexplained_fraction);
      continue;
    }
    weights[k] = group.effective_parameters + group.prior_weight;
    // One group with huge effects must not force a large variance on the others.
    constexpr double max_variance_ratio = 3;
    const double scaled_penalty =
        penalties[k] / dispersion +
        group.prior_weight *
            std::min(max_variance_ratio, pooled_variance * group.l2 / group.neutral_l2);
    residuals[k] = std::log(group.clamp_l2(group.l2 * weights[k] / scaled_penalty) / group.l2);
  }
  const Vector steps = accelerate_update(residuals, weights);
  double likelihood_gain = 0;
  for (Index k = 0; k < steps.size(); ++k) {
    if (weights[k] == 0) continue;
    groups[k].set_l2(groups[k].l2 * std::exp(steps[k]));
    // The likelihood is flat near a straight line, however far its maximum is above that.
    const double min_weight = groups[k].is_smooth && residuals[k] < 0 ? 1 : 0;
    likelihood_gain += std::abs(steps[k] * residuals[k]) *
                       std::max(min_weight, groups[k].effective_parameters) / 2;
  }
  return likelihood_gain;
}

Vector PenaltyUpdater::accelerate_update(const Vector& residuals, const Vector& weights) {
  constexpr double max_extrapolation = 1;  // Beyond a factor of e, the secant is unreliable.
  Vector steps = residuals;
  if (last_residuals_.size() > 0) {
    const Vector change = residuals - last_residuals_;
    const Vector correction = -weights.dot(change.cwiseProduct(residuals)) /
                              weights.dot(change.cwiseAbs2()) * (last_steps_ + change);
    // A correction against the updates would lead to a maximum of the deviance, or be noise.
    if (correction.allFinite() && weights.dot((residuals + correction).cwiseProduct(residuals)) > 0)
      steps += correction / std::max(1.0, correction.lpNorm<Eigen::Infinity>() / max_extrapolation);
  }
  last_residuals_ = residuals;
  last_steps_ = steps;
  return steps;
}

}  // namespace gradfit::solver
