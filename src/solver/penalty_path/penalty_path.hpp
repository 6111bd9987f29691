#pragma once

#include <functional>
#include <span>
#include <vector>

#include "solver/solve.hpp"

/// Solvers for a sequence of penalties, which warm-start each fit from the previous one. They
/// ignore the penalty of the `Problem`.
namespace gradfit::solver {

class Objective;

/// Receives the solution of each penalty in order. Returns whether to continue.
using SolutionVisitor = std::function<bool(const Equations&, const Report&)>;

/// Whether it is cheaper to solve `penalty_count` penalties on each of `fold_count` folds from
/// `SufficientStatistics` than from the rows.
bool are_statistics_cheaper(const Objective& objective, std::span<const Interval> bounds,
                            std::size_t penalty_count, bool has_l1, std::size_t fold_count);

/// Solves `penalties` with passes over the rows, until `visit` returns false. Returns the number
/// solved. `start` may be empty.
std::size_t solve_path_on_rows(const Problem& problem, std::span<const Penalty> penalties,
                               const OptimumSettings& settings, Equations start,
                               const SolutionVisitor& visit, const Monitor& monitor = {});

/// Returns the solution of each of `penalties`. It uses sufficient statistics if they are cheaper,
/// for as long as their rounding error permits `settings.tolerance`, and then the rows.
std::vector<Solution> solve_path(const Problem& problem, std::span<const Penalty> penalties,
                                 const OptimumSettings& settings, const Equations& start);

}  // namespace gradfit::solver
