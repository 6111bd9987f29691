#pragma once

#include "solver/newton/newton_minimizer.hpp"

namespace gradfit::solver {

/// Minimizes `objective` within `settings.bounds` by an active-set method, for one output. It fixes
/// the active coefficients at their bounds and calls `minimize` for the others, so the result has
/// the same accuracy.
MinimizerResult minimize_with_bounds(Objective& objective, const StartPoint& start,
                                     const MinimizerSettings& settings);

}  // namespace gradfit::solver
