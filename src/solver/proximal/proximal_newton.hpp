#pragma once

#include "solver/newton/newton_minimizer.hpp"

namespace gradfit::solver {

/// Minimises an objective with an L1 penalty by proximal Newton. Stops on the duality gap.
MinimizerResult minimize_proximal_newton(Objective& objective, const StartPoint& start,
                                         const MinimizerSettings& settings);

}  // namespace gradfit::solver
