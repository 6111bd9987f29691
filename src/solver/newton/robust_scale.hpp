#pragma once

#include <string>

#include "solver/solve.hpp"

namespace gradfit::solver {

struct EpsilonEstimate {
  double epsilon = 0;
  Equations approximate_fit;  ///< Empty if no fit was needed.
  std::string note;           ///< A message for the user if the residual scale was nearly zero.
};

inline bool needs_epsilon_estimate(const Options& options) {
  return options.loss == Loss::huber && !options.epsilon;
}

/// Estimates epsilon as 1.345 times the robust standard deviation of the Huber fit's residuals
/// (Huber's proposal 2). If `warm_start` is not empty, the iteration starts from it and from the
/// epsilon of `problem`.
EpsilonEstimate estimate_epsilon(const Problem& problem, const Equations& warm_start = {});

}  // namespace gradfit::solver
