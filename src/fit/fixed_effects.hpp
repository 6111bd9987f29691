#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "gradfit/model.hpp"

/// Absorbed terms are nuisance parameters, so that one is infinite or not identified is no finding.
namespace gradfit::model {

/// Removes the indices of the absorbed terms' features from `features`.
void remove_absorbed_features(const DesignInfo& design, std::vector<std::size_t>& features);

/// If `model` has absorbed terms, removes their features and the intercept from its report and its
/// statistics.
void omit_absorbed_results(Model& model);

/// Excludes the absorbed levels that have only perfectly predicted rows from the mean effect, which
/// an unseen level gets. `finite_means` are those of the features over the other rows, or empty.
void exclude_infinite_levels(std::span<const double> finite_means, Model& model);

/// Fixed effects can absorb a lower-order term, as those of firms do `treated` in
/// `treated:C(year)`. Returns a collinear feature of an interaction whose levels are all
/// references, if there is one.
std::optional<std::size_t> find_absorbed_reference(const Model& model);

}  // namespace gradfit::model
