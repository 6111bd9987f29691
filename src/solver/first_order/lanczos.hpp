#pragma once

#include <functional>

#include "solver/function.hpp"

namespace gradfit::solver {

/// Estimates, to six digits, the largest eigenvalue of the symmetric matrix that `multiply`
/// applies. Uses Lanczos iteration, which needs far fewer products than the power method. Returns
/// infinity if a product is not finite.
double estimate_max_eigenvalue(Index size, const std::function<Vector(const Vector&)>& multiply);

}  // namespace gradfit::solver
