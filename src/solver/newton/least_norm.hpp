#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "solver/parameterization.hpp"

namespace gradfit::solver {

/// The collinear features at an optimum.
struct Collinearity {
  std::vector<std::size_t> feature_indices;
  std::optional<std::size_t> redundant_count = 0;  ///< The rank deficiency, if known.
  /// The minimum-norm parameters that give the same predictions, if they could be computed.
  std::optional<Vector> least_norm_theta;
};

/// Moves `theta` along `null_vectors` to minimize the norm that the L2 penalty uses, so the result
/// is the limit of ridge regression as the penalty goes to 0.
Collinearity project_to_least_norm(const Parameterization& parameterization,
                                   DenseMatrix null_vectors, const Vector& theta);

}  // namespace gradfit::solver
