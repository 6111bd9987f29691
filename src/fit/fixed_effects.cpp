#include "fit/fixed_effects.hpp"

#include <algorithm>
#include <ranges>

#include "design/categories.hpp"

namespace gradfit::model {

void remove_absorbed_features(const DesignInfo& design, std::vector<std::size_t>& features) {
  if (!design::has_absorbed_terms(design)) return;
  std::erase_if(features, [&](std::size_t j) { return design::find_term(design, j).is_absorbed; });
}

void omit_absorbed_results(Model& model) {
  if (!design::has_absorbed_terms(model.design)) return;
  remove_absorbed_features(model.design, model.report.constant_features);
  remove_absorbed_features(model.design, model.report.collinear_features);
  if (!model.statistics) return;
  remove_absorbed_features(model.design, model.report.separating_features);
  const auto is_absorbed = [&](const auto& entry) {
    return !entry.feature || design::find_term(model.design, *entry.feature).is_absorbed;
  };
  std::erase_if(model.statistics->estimates, is_absorbed);
  std::erase_if(model.statistics->infinite_terms, is_absorbed);
}

void exclude_infinite_levels(std::span<const double> finite_means, Model& model) {
  for (const Term& term : model.design.terms) {
    const Factor* factor = design::find_sole_factor(model.design, term, FactorKind::category);
    if (factor == nullptr || !term.is_absorbed || finite_means.empty()) continue;
    for (auto [weight, mean] :
         std::views::zip(model.columns[factor->argument[0].column].level_weights,
                         finite_means.subspan(term.first_feature)))
      weight = mean == 0 ? 0 : weight;
  }
}

std::optional<std::size_t> find_absorbed_reference(const Model& model) {
  const DesignInfo& design = model.design;
  const std::vector<std::size_t> reference_levels = design::find_reference_levels(model);
  std::optional<std::size_t> result;
  for (const Term& term : design.terms) {
    if (term.is_absorbed || term.factors.size() == 1) continue;
    const auto check_feature = [&](std::size_t feature, std::span<const std::size_t> indices) {
      bool has_levels = false;
      for (const auto [index, value_index] : std::views::zip(term.factors, indices)) {
        if (!design.factors[index].has_levels()) continue;
        if (value_index != reference_levels[index]) return;
        has_levels = true;
      }
      if (!result && has_levels && std::ranges::contains(model.report.collinear_features, feature))
        result = feature;
    };
    design::for_each_feature(term, design::get_term_shape(design, term, model.columns),
                             check_feature);
  }
  return result;
}

}  // namespace gradfit::model
