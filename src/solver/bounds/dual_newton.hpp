#pragma once

#include <optional>

#include "solver/objective.hpp"

/// Ridge regression under bounds in dual form, for more columns than rows. The dual has one
/// variable per row and no constraints, so one step can change any number of active bounds.
namespace gradfit::solver {

/// Whether `minimize_by_dual_newton` supports `objective`, and costs less than primal steps.
bool is_dual_newton_cost_effective(const Objective& objective);

/// Returns the minimiser between the scaled bounds `lower` and `upper`, or `std::nullopt` if the
/// iteration fails. It is only a warm start, with no guarantee of optimality.
std::optional<Vector> minimize_by_dual_newton(const Objective& objective, const Vector& lower,
                                              const Vector& upper);

}  // namespace gradfit::solver
