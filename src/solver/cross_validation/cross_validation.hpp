#pragma once

#include "solver/cross_validation/folds.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

struct PenaltySelection {
  CrossValidation results;
  Penalty penalty;       ///< The candidate that `Options::cv_rule` selects, for the mean loss.
  Equations warm_start;  ///< A fit near the optimum for `penalty`.
};

/// Evaluates the candidate penalties on `problem.folds`. Reads `plan`, `cv_rule`, `max_iter` and
/// `plots` of `options`.
PenaltySelection cross_validate(const Problem& problem, const Options& options);

}  // namespace gradfit::solver
