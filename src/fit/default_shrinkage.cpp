#include "fit/default_shrinkage.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "design/categories.hpp"
#include "design/smooth_terms.hpp"
#include "model/shrinkage.hpp"
#include "options/options.hpp"

namespace gradfit::model {
namespace {

bool has_few_rows_per_coefficient(std::size_t feature_count, std::size_t row_count) {
  // Least squares then adds over half of the noise variance to the prediction error.
  constexpr std::size_t min_rows_per_coefficient = 3;
  constexpr std::size_t max_exact_count = 20;  // A small example is expected to be fitted exactly.
  return feature_count > max_exact_count && row_count < min_rows_per_coefficient * feature_count;
}

}  // namespace

bool needs_shrinkage(const FitPlan& plan, std::size_t min_level_row_count) {
  // With fewer rows, the error of a level's own mean is over 5% of the noise variance.
  constexpr std::size_t min_row_count = 20;
  // With fewer rows the two variance components are not identified, and the table is a toy example.
  constexpr std::size_t min_table_row_count = 10;
  const Model& model = plan.model;
  if (!plan.has_default_l2 || model.is_classifier() || model.options.l1.value_or(0) != 0 ||
      !model.options.plan.paths.empty())
    return false;
  const std::size_t linear_count =
      std::ranges::count(design::mark_nonlinear_features(model), false);
  return (min_level_row_count < min_row_count && plan.training_row_count >= min_table_row_count) ||
         has_few_rows_per_coefficient(linear_count, plan.training_row_count);
}

void plan_penalty_groups(bool shrinks_other_terms, FitPlan& plan) {
  // Shrinking fewer coefficients together does not lower their expected error (Stein, 1956).
  constexpr std::size_t min_shrunk_count = 3;
  constexpr std::size_t max_rows_per_coefficient = 100;  // Shrinkage then gains at most 1%.
  Model& model = plan.model;
  if (shrinks_other_terms) model.options.l2.reset();
  std::vector<bool> is_estimated;
  for (const Term& term : model.design.terms) {
    const bool is_smooth = design::is_smooth(model.design, term);
    if (!is_smooth && !term.is_absorbed &&
        !(shrinks_other_terms && design::is_categorical(model.design, term)))
      continue;
    const std::size_t count = is_smooth ? count_smooth_groups(model, term) : 1;
    model.shrinkage.insert(model.shrinkage.end(), count, {term.name});
    is_estimated.insert(is_estimated.end(), count, is_smooth || !term.is_absorbed);
  }
  PenaltyGroups& groups = plan.penalty_groups = assign_penalty_groups(model);
  const std::size_t other_count = std::ranges::count(groups.group_indices, is_estimated.size());
  groups.has_numeric_group = shrinks_other_terms && other_count > 0;
  if (other_count > 0) {
    model.shrinkage.emplace_back();
    is_estimated.push_back(shrinks_other_terms && other_count >= min_shrunk_count &&
                           plan.training_row_count < max_rows_per_coefficient * other_count);
  }
  if (model.options.l2 > 0) is_estimated.push_back(false);
  groups.is_estimated = std::move(is_estimated);
}

void store_shrinkage(std::span<const GroupEstimate> estimates, Model& model) {
  if (estimates.empty()) {
    model.shrinkage.clear();
    Report& report = model.report;
    const auto has_levels = [](LevelRange levels) { return levels.count > 1; };
    const std::size_t category_count =
        std::ranges::count_if(design::list_categories(model.design), has_levels);
    if (report.rank == model.features.size() - report.constant_features.size() - category_count)
      report.collinear_features.clear();
    return;
  }
  for (auto [group, estimate] : std::views::zip(model.shrinkage, estimates)) {
    group.l2 = estimate.l2;
    group.effective_parameters = estimate.effective_parameters;
  }
}

std::optional<LevelRange> find_levels_for_intercept(const Model& model) {
  std::optional<LevelRange> first;
  // With smooth terms, only a regression that leaves `l2` unset estimates its levels' penalty.
  if (model.options.intercept != false || has_bounds(model.options) || model.options.l2 ||
      model.is_classifier())
    return first;
  design::for_each_category(model.design, [&](const Term& /*term*/, LevelRange levels) {
    first = first.value_or(levels);
  });
  return first;
}

}  // namespace gradfit::model
