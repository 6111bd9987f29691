#pragma once

#include <vector>

#include "core/penalty_groups.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

struct ShrunkSolution {
  Solution solution;
  std::vector<GroupEstimate> groups;  ///< The penalties of `solution`. Empty if it has none.
};

/// Like `solve` for an unpenalized regression, or any model with smooth terms, with the default
/// solver, but estimates an L2 penalty for each group. Without smooth terms, a small noise-free
/// table gets no penalty, and therefore the minimum-norm solution.
ShrunkSolution solve_with_shrinkage(Problem problem, const PenaltyGroups& groups,
                                    const Options& options, const Monitor& monitor);

}  // namespace gradfit::solver
