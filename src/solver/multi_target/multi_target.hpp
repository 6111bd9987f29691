#pragma once

#include <optional>
#include <span>
#include <vector>

#include "reduction/operations/multi_target_gradient.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

/// The inputs of least squares with several targets for the same rows, which must be resident.
struct MultiTargetData {
  DenseStorage<double> values;
  std::span<const ColumnSummary> summaries;
};

/// Solves for all targets with one shared factorisation. An entry is empty if its target did not
/// converge, and all are empty if the factorisation would cost too much.
std::vector<std::optional<Solution>> solve_multi_target(const Problem& problem,
                                                        const MultiTargetData& targets,
                                                        const OptimumSettings& settings);

}  // namespace gradfit::solver
