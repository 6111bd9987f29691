#pragma once

#include <span>
#include <vector>

#include "core/interval.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

using PenaltyPath = std::vector<Penalty>;

/// Returns regularisation paths for the members of `requested` that equal `cross_validated`. Each
/// runs from a penalty that leaves almost the null model to one with almost no effect. `objective`
/// must be unpenalised. The null model includes the features whose penalty factor is 0, within
/// `bounds`.
std::vector<PenaltyPath> make_candidate_paths(Objective& objective, Penalty requested,
                                              std::span<const Interval> bounds);

}  // namespace gradfit::solver
