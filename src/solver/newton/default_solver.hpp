#pragma once

#include "solver/newton/newton_minimizer.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

/// The equilibrated parameterization, with each uninformative column's coefficient fixed at the
/// value within its bounds that is nearest to 0.
Parameterization make_default_parameterization(const Problem& problem);
/// The objective of `problem` in that parameterization.
Objective make_default_objective(const Problem& problem);
/// The objective of `problem` in the equilibrated parameterization, ignoring its bounds.
Objective make_unbounded_objective(const Problem& problem);

/// The start point when none is given: the null model or, for large data, the optimum of a sample.
/// Adds the passes over the sample, as fractions of a full pass, to `pass_count`.
StartPoint compute_cold_start(Objective& objective, double& pass_count);

/// Dispatches to the active-set (bounds), proximal Newton (L1) or smooth minimizer.
MinimizerResult minimize(Objective& objective, const StartPoint& start,
                         const MinimizerSettings& settings);

}  // namespace gradfit::solver
