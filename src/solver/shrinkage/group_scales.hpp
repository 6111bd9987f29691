#pragma once

#include <vector>

#include "core/penalty_groups.hpp"
#include "solver/objective.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

/// Reference L2 penalties for one group, for a loss of curvature 1. All are 0 if every feature of
/// the group is constant.
struct GroupScale {
  double feature_count = 0;  ///< Excludes constant features.
  /// At this penalty, the group is expected to explain as much variance as the noise.
  double neutral_l2 = 0;
  double weak_l2 = 0;  ///< Too small to bias any combination of the coefficients noticeably.
  double start_l2 = 0;
  double max_l2 = 0;
  bool is_smooth = false;  ///< Whether it holds the nonlinear features of a smooth term.
};

/// The eigendecomposition of the numeric features' covariance, in the units of the penalty.
struct NumericBlock {
  std::vector<Index> features;  ///< Empty if it was not computed.
  Vector eigenvalues;
  SquareMatrix eigenvectors;
};

struct GroupScales {
  std::vector<GroupScale> groups;
  NumericBlock numeric_block;
};

/// Computes the reference penalties of each group, in at most one pass. `problem` must be
/// unpenalized.
GroupScales compute_group_scales(Problem problem, const PenaltyGroups& groups);

}  // namespace gradfit::solver
