#include "model/shrinkage.hpp"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "design/smooth_terms.hpp"

namespace gradfit::model {
namespace {

/// Excludes the value for an unseen level, which no training row has.
std::size_t count_training_levels(const Factor& factor, std::size_t value_count) {
  return factor.kind == FactorKind::category ? value_count - 1 : value_count;
}

/// Assigns the features of the smooth `term` to the groups from `first_group` on.
void assign_smooth_term(const Model& model, const Term& term, std::size_t first_group,
                        std::span<std::size_t> group_indices, SmoothPenalties& smooth) {
  const std::vector<std::size_t> shape = design::get_term_shape(model.design, term, model.columns);
  const bool has_level_groups = count_smooth_groups(model, term) > 1;
  design::for_each_feature(term, shape, [&](std::size_t j, std::span<const std::size_t> indices) {
    std::size_t combination = 0;
    for (std::size_t axis = 0; axis < shape.size() && has_level_groups; ++axis) {
      const Factor& factor = model.design.factors[term.factors[axis]];
      if (!factor.has_levels()) continue;
      const std::size_t count = count_training_levels(factor, shape[axis]);
      combination = combination * count + std::min(indices[axis], count - 1);
    }
    smooth.reported_indices[j] = first_group + combination;
    group_indices[j] = smooth.is_nonlinear[j] ? first_group + combination : smooth.base_group;
  });
}

}  // namespace

std::size_t count_smooth_groups(const Model& model, const Term& term) {
  // With more levels, each usually has too few rows to estimate a smoothness of its own.
  constexpr std::size_t max_group_count = 12;
  std::size_t count = 1;
  for (const auto [index, size] :
       std::views::zip(term.factors, design::get_term_shape(model.design, term, model.columns))) {
    const Factor& factor = model.design.factors[index];
    if (factor.has_levels()) count *= count_training_levels(factor, size);
  }
  return count <= max_group_count ? count : 1;
}

PenaltyGroups assign_penalty_groups(const Model& model) {
  const auto has_name = [](const Shrinkage& group) { return group.column.has_value(); };
  const std::size_t named_count = std::ranges::count_if(model.shrinkage, has_name);
  const double explicit_l2 = model.options.l2.value_or(0);
  PenaltyGroups groups{std::vector(model.features.size(), named_count + (explicit_l2 > 0 ? 1 : 0)),
                       {}};
  SmoothPenalties smooth{design::mark_nonlinear_features(model), groups.group_indices, named_count,
                         0, explicit_l2};
  std::size_t group = 0;
  for (const Term& term : model.design.terms) {
    if (group >= named_count || model.shrinkage[group].column != term.name) continue;
    if (design::is_smooth(model.design, term)) {
      assign_smooth_term(model, term, group, groups.group_indices, smooth);
      group += count_smooth_groups(model, term);
      continue;
    }
    for (std::size_t j = term.first_feature; j < term.first_feature + term.feature_count; ++j)
      groups.group_indices[j] = smooth.reported_indices[j] = group;
    ++group;
  }
  if (design::has_smooth_terms(model.design)) groups.smooth = std::move(smooth);
  return groups;
}

void apply_shrinkage(const Model& model, std::span<ColumnSummary> features, Options& options) {
  if (model.shrinkage.empty()) return;
  const PenaltyGroups groups = assign_penalty_groups(model);
  const double base_l2 = model.is_classifier() ? model.shrinkage.back().l2 : 0;
  for (std::size_t j = 0; j < features.size(); ++j) {
    const std::size_t group = groups.group_indices[j];
    const double l2 =
        group < model.shrinkage.size() ? model.shrinkage[group].l2 : model.options.l2.value_or(0);
    features[j].l2_factor =
        groups.is_nonlinear(j)
            ? compute_nonlinear_l2_factor(l2, base_l2, features[j].standard_deviation,
                                          options.standardize == true)
            : l2;
  }
  options.l2 = 1;
}

}  // namespace gradfit::model
