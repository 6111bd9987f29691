#pragma once

#include <span>

#include "solver/newton/newton_minimizer.hpp"

/// The submodel of the intercept and the features whose penalty factor is 0. It is the limit of the
/// fit as the penalty grows, and the whole problem has a finite optimum only if it has one.
namespace gradfit::solver {

/// Returns the parameterization of that submodel. Each penalized parameter is fixed at its entry of
/// `theta`, which needs a single output unless those entries are 0.
Parameterization fix_penalized_features(const Objective& objective, const Vector& theta);

/// Fits that submodel, with each penalized coefficient at the value within `bounds` that is nearest
/// to 0. Of the result, only `report` and `point.theta` apply to `objective`.
MinimizerResult fit_unpenalized_features(Objective& objective, std::span<const Interval> bounds);

/// Whether `objective` has a penalty, and yet its unpenalized features could separate the rows.
bool can_unpenalized_features_separate(const Objective& objective);

}  // namespace gradfit::solver
