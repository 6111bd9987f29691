#pragma once

#include <cstddef>
#include <span>

#include "core/penalty_groups.hpp"
#include "gradfit/model.hpp"
#include "reduction/shape.hpp"

/// Maps features to the entries of `Model::shrinkage`. Those with a name are in the order of their
/// terms. The entry without one is last, and covers the linear features of smooth terms and, unless
/// `Options::l2` is positive, the terms that have no entry.
namespace gradfit::model {

/// Returns the number of consecutive entries of a term with a smooth factor: one for each
/// combination of the levels of its other factors, or one in all if those are many.
std::size_t count_smooth_groups(const Model& model, const Term& term);

/// Returns the partition of the features by the names in `model.shrinkage`, without `is_estimated`.
PenaltyGroups assign_penalty_groups(const Model& model);

/// Expresses `model.shrinkage`, if there is any, as `options.l2` and a factor for each feature.
void apply_shrinkage(const Model& model, std::span<ColumnSummary> features, Options& options);

}  // namespace gradfit::model
