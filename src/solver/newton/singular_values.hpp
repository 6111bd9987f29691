#pragma once

#include <vector>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// Whether the loss is quadratic and there are 1 to 512 features.
bool can_compute_singular_values(const Objective& objective);

/// The singular values of the weighted design matrix (centered if there is an intercept), for
/// `Report::singular_values`. If `hessian` is empty, computing it takes one pass.
std::vector<double> compute_singular_values(Objective& objective, AlignedVector<double> hessian);

}  // namespace gradfit::solver
