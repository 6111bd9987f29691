#pragma once

#include <vector>

#include "gradfit/statistics.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {

/// The result of `compute_inference`.
struct Inference {
  Statistics statistics;
  /// The features whose coefficients are not identified, and so have no estimate.
  std::vector<std::size_t> collinear_features = {};
  /// The categories whose levels have no estimates, because they are too many.
  std::vector<LevelRange> unlisted_categories = {};
  /// With `is_separated`, the relative decrease of the objective that a Newton step predicts.
  double gap = 0;
};

/// Computes standard errors, confidence intervals, p-values and the likelihood at the
/// optimum `equations`. An L2 penalty counts as a prior, so the standard errors are Bayesian. Under
/// softmax, the first class is the reference. `is_separated` marks a softmax fit with no finite
/// optimum: the terms that a Newton step would still change are then listed as infinite.
Inference compute_inference(const Problem& problem, const Options& options,
                            const Equations& equations, bool is_separated = false);

}  // namespace gradfit::solver
