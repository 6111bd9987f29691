#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "solver/shrinkage/group_scales.hpp"

/// The penalty of each group, and its fixed-point update under REML.
namespace gradfit::solver {

/// As a fraction of `GroupScale::weak_l2`. An exact fit ends here, with a bias below the solver's
/// tolerance.
constexpr double min_penalty = 1e-6;

/// The degrees of freedom of a prior that shrinks each category's variance towards the pooled one.
/// On a small table, plain REML often estimates a variance as 0 and discards a real effect.
constexpr double category_prior_weight = 2;

/// The REML state of one group. Its scales are multiplied by the curvature of the loss.
struct Group : GroupScale {
  void set_l2(double value) { l2 = clamp_l2(value); }
  [[nodiscard]] double clamp_l2(double value) const {
    return std::fmax(min_penalty * weak_l2, std::fmin(value, max_l2));
  }

  bool is_estimated = true;
  double prior_weight = category_prior_weight;
  double l2 = 0;
  double effective_parameters = 0;
  double fixed_l2 = 0;  ///< If positive, the penalty of a group that is not estimated.
};

/// Returns the dispersion of a classifier, in the units of the objective. Weights that sum to more
/// than the row count are frequencies.
double compute_known_dispersion(const Shape& shape);

/// The fraction of normal residuals with this mean magnitude that lie within Huber's `epsilon`.
double estimate_inside_fraction(double epsilon, double mean_magnitude);

std::vector<Group> make_groups(const PenaltyGroups& partition, const GroupScales& scales,
                               const Objective& objective);

/// Sums the effective parameters of the `groups` whose penalty is, or is not, estimated.
double count_effective_parameters(std::span<const Group> groups, bool is_estimated);

class PenaltyUpdater {
 public:
  /// Updates the `l2` of each of `groups`, given its part of θᵀΛθ in `penalties`. Returns the gain
  /// of the restricted log-likelihood, to first order.
  double update_penalties(std::span<const double> penalties, double dispersion,
                          double unexplained_fraction, std::span<Group> groups);

 private:
  /// The fixed-point iteration converges linearly, so this extrapolates from the previous update
  /// (Anderson acceleration of depth 1). Returns the change of each log(l2).
  Vector accelerate_update(const Vector& residuals, const Vector& weights);

  Vector last_residuals_;
  Vector last_steps_;
};

}  // namespace gradfit::solver
