#pragma once

#include "solver/newton/newton_minimizer.hpp"

namespace gradfit::solver {

/// Under a log link, returns `start` with each level of the largest category moved to its own
/// optimum, in one pass. Newton's step for a level is the ratio of two means minus 1, where its
/// logarithm would be exact, so from the null model it overshoots by any amount.
StartPoint fit_level_means(Objective& objective, StartPoint start);

}  // namespace gradfit::solver
