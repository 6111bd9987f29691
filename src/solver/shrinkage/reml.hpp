#pragma once

#include <optional>
#include <vector>

#include "core/penalty_groups.hpp"
#include "solver/newton/known_hessian.hpp"
#include "solver/shrinkage/group_scales.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

struct RemlEstimate {
  std::vector<GroupEstimate> groups;
  Equations equations;  ///< Near the optimum under these penalties. Empty if the loss overflows.
  /// Whether the residuals vanish, so that every penalty is at its minimum.
  bool is_exact_fit = false;
  /// With smooth terms, the last Hessian if it was expensive and the final fit can use it.
  std::optional<KnownHessian> hessian = {};
};

/// The penalties from which `estimate_penalties` starts.
std::vector<GroupEstimate> make_initial_penalties(const Problem& problem,
                                                  const PenaltyGroups& groups,
                                                  const GroupScales& scales);

/// Treats each group's coefficients as random effects, and estimates the ratio of the dispersion to
/// their variance by restricted maximum likelihood. Other losses than the squared one use their
/// working linear model (Schall, 1991). `problem` must be unpenalized, and its bounds are not
/// applied. The nonlinear features of smooth terms must be marked as indicators.
RemlEstimate estimate_penalties(const Problem& problem, const PenaltyGroups& groups,
                                const GroupScales& scales, RemlEstimate start);

}  // namespace gradfit::solver
