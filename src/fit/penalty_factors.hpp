#pragma once

#include <vector>

#include "core/penalty_groups.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Returns the factor that multiplies the L1 and L2 penalties of each feature: that of
/// `Options::penalty_factor`, 0 in an absorbed term, and otherwise 1. Throws `Error` for an invalid
/// entry.
std::vector<double> compute_penalty_factors(const Model& model);

/// Returns those factors for `ObjectiveSpec`, or an empty vector if they have no effect on it: all
/// are 1, or `model.options` has no penalty, or its shrinkage is estimated.
std::vector<double> compute_effective_penalty_factors(const Model& model);

/// Makes each of the `groups` whose features all have the factor 0 a fixed effect. Throws `Error`
/// if the fit can apply `Options::penalty_factor` neither to them nor to a penalty.
void apply_penalty_factors(const Model& model, PenaltyGroups& groups);

}  // namespace gradfit::model
