#pragma once

#include <span>
#include <vector>

#include "gradfit/statistics.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

/// The intercepts and coefficients of a model, without the fixed ones.
struct Terms {
  /// Each level of a category needs a solve with the Hessian. So the levels of the largest
  /// categories are not listed if the solutions would be larger than a dense factorization.
  explicit Terms(const Objective& objective);

  std::vector<Estimate> estimates;  ///< Only `equation` and `feature` are set.
  std::vector<LevelRange> unlisted_categories;
  std::size_t total_count = 0;  ///< Including the levels of `unlisted_categories`.
};

/// Returns the divisor of the contrast of `term`, which keeps its square from overflowing.
double get_contrast_scale(const Objective& objective, const Estimate& term);

/// Returns a column for each of `terms`. Its product with the parameters is the term's value,
/// divided by `get_contrast_scale`.
DenseMatrix make_contrasts(const Objective& objective, std::span<const Estimate> terms);

}  // namespace gradfit::solver
