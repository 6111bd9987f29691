#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/interval.hpp"
#include "data/scoring.hpp"
#include "design/terms.hpp"

/// Maps the levels of categorical terms to a model's features and coefficients.
namespace gradfit::design {

/// Sets `is_indicator` on the `features` that are levels or missing indicators.
void mark_indicators(const DesignInfo& design, std::span<ColumnSummary> features);

/// Calls `visit(term, feature_range)` for each term that `is_categorical`.
template <class Visit>
void for_each_category(const DesignInfo& design, const Visit& visit) {
  for (const Term& term : design.terms) {
    if (is_categorical(design, term))
      visit(term, LevelRange{term.first_feature, term.feature_count});
  }
}

/// Returns the feature range of each categorical term.
std::vector<LevelRange> list_categories(const DesignInfo& design);

/// Returns the indices of the features outside the categorical terms, in ascending order.
inline std::vector<std::size_t> list_numeric_features(const Model& model) {
  return gradfit::list_numeric_features(list_categories(model.design), model.features.size());
}

/// Returns the index of each factor's reference level: the one that `Options::reference` names, or
/// else a category's level with the largest weight, or else 0. Throws `Error` if that option
/// matches no level.
std::vector<std::size_t> find_reference_levels(const Model& model);

/// Returns the index of the feature of `term` that combines the `reference_levels` of its factors.
std::size_t find_reference_feature(const Model& model, const Term& term,
                                   std::span<const std::size_t> reference_levels);

/// The indicators of a category sum to the intercept column, and those of an interaction to its
/// lower-order terms. So an unpenalised fit fixes some coefficients at 0, which leaves R's
/// treatment contrasts. A penalised fit does so for the terms whose `penalty_factors` are all 0; an
/// empty span means all 1. Returns the ascending feature indices.
std::vector<std::size_t> choose_omitted_levels(const Model& model, std::span<const Interval> bounds,
                                               std::span<const double> penalty_factors);

/// With `stats`, records `omitted_levels` as the reference levels. Otherwise, without a formula,
/// centers each category's effects to sum to zero, which is the limit of the solution as the L2
/// penalty tends to 0.
void finalize_level_effects(Model& model, std::span<const std::size_t> omitted_levels);

}  // namespace gradfit::design
