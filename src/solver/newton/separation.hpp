#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "solver/newton/hessian_approximation.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

/// A verified separating direction and the features that it uses.
struct Separation {
  std::vector<std::size_t> feature_indices;
  std::size_t row_count = 0;  ///< The number of perfectly separated rows.
  Vector direction;
};

/// Tests whether moving along `direction` decreases the loss of some rows and increases that of
/// none. If so, there is no finite optimum.
std::optional<Separation> find_separation(Objective& objective, const Vector& direction);

/// Tests for separation at a `theta` where the separated rows are saturated (have no curvature).
/// The Newton `direction` can fail the plain test: it still adjusts the other rows, and may
/// increase the loss of saturated ones. This projects `direction` and `theta` onto the Hessian's
/// numerical null space, and tests the projections. `approximation` must be exact.
std::optional<Separation> find_saturated_separation(Objective& objective, const Vector& theta,
                                                    const Vector& direction,
                                                    const HessianApproximation& approximation);

}  // namespace gradfit::solver
