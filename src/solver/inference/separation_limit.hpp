#pragma once

#include <span>
#include <vector>

#include "gradfit/statistics.hpp"
#include "solver/solve.hpp"

/// The limit of a fit with one output along a direction that separates some of its rows.
namespace gradfit::solver {

/// The terms that `separator` changes, with the sign of each change.
std::vector<InfiniteTerm> list_infinite_terms(const SeparationCounts& separator);

/// Moves the `terms` of `equation` along `separator` until the loss of `problem` no longer
/// decreases in double precision. Returns that mean loss.
double move_to_limit(const Problem& problem, const SeparationCounts& separator,
                     std::span<const InfiniteTerm> terms, Equation& equation);

}  // namespace gradfit::solver
