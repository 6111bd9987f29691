#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace gradfit {

/// What `PenaltyGroups` needs for a model with smooth terms. Their nonlinear features form
/// estimated groups, and are penalized without standardization.
struct SmoothPenalties {
  std::vector<bool> is_nonlinear;  ///< For each feature.
  /// For each feature, the group whose effective parameters include it. That of a smooth term also
  /// counts its linear features.
  std::vector<std::size_t> reported_indices;
  /// The group of the linear features, and of those that have no other.
  std::size_t base_group = 0;
  /// If positive, the penalty of the base group times the sample size. It is also added for the
  /// standardized nonlinear features, so that separable classes have bounded margins.
  double base_precision = 0;
  /// If positive, the penalty of one more group, which follows the base group.
  double explicit_l2 = 0;
};

/// Returns the `ColumnSummary::l2_factor` that gives a nonlinear feature the penalty `l2` on its
/// coefficient, plus `base_l2` on its standardized coefficient.
inline double compute_nonlinear_l2_factor(double l2, double base_l2, double standard_deviation,
                                          bool standardizes) {
  const double variance = standard_deviation * standard_deviation;
  return (l2 + base_l2 * variance) / (standardizes && variance > 0 ? variance : 1);
}

/// A partition of the features into groups, each with its own L2 penalty.
struct PenaltyGroups {
  std::vector<std::size_t> group_indices;  ///< For each feature.
  /// For each group. One that is not estimated gets a negligible penalty, as a fixed effect.
  std::vector<bool> is_estimated;
  bool has_numeric_group =
      false;  ///< Whether the last group holds the features that are not levels.
  std::optional<SmoothPenalties> smooth = {};

  [[nodiscard]] bool is_nonlinear(std::size_t feature) const {
    return smooth && smooth->is_nonlinear[feature];
  }
};

/// The estimated L2 penalty of one group, and its effective number of parameters.
struct GroupEstimate {
  double l2 = 0;
  double effective_parameters = 0;
};

}  // namespace gradfit
