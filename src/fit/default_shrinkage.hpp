#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "core/penalty_groups.hpp"
#include "data/scoring.hpp"
#include "fit/fit_plan.hpp"
#include "gradfit/model.hpp"

/// Decides when the default fit of a table uses shrinkage, and which coefficients share a penalty
/// strength.
namespace gradfit::model {

/// Whether the options leave the penalty unset and an unpenalised regression would overfit.
/// `plan.model` must have its features and columns.
bool needs_shrinkage(const FitPlan& plan, std::size_t min_level_row_count);

/// Sets the penalty groups of `plan`, and their names in `plan.model.shrinkage`: those of each
/// smooth term, one per absorbed term and, with `shrinks_other_terms`, per categorical term, then
/// one for the remaining features if there are any.
void plan_penalty_groups(bool shrinks_other_terms, FitPlan& plan);

/// Completes `model.shrinkage` from the `estimates` for the groups of `plan_penalty_groups`. If
/// `estimates` is empty, the levels of each category are collinear by construction, which is then
/// not reported.
void store_shrinkage(std::span<const GroupEstimate> estimates, Model& model);

/// Without an intercept, the levels of the first category act as the intercept, and must be shrunk
/// towards their mean rather than 0. Returns their feature range if the fit should therefore use an
/// intercept and add it to their coefficients.
std::optional<LevelRange> find_levels_for_intercept(const Model& model);

}  // namespace gradfit::model
