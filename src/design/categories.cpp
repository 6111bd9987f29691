#include "design/categories.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "core/compensated.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "design/unseen_levels.hpp"
#include "table/columns/levels.hpp"
#include "table/roles.hpp"

namespace gradfit::design {
namespace {

std::size_t find_most_frequent_level(const Column& column) {
  // Exceeds the rounding error of reordered sums, so ties break identically for every storage
  // layout.
  constexpr double tolerance = 1e-9;
  if (column.level_weights.empty()) return 0;
  const auto weights = std::span(column.level_weights).first(column.levels.size());
  const double threshold = (1 - tolerance) * std::ranges::max(weights);
  return std::ranges::find_if(weights, [&](double weight) { return weight >= threshold; }) -
         weights.begin();
}

/// Parses `factor=level` and returns the factor index and the level index. Either name may contain
/// `=`.
std::pair<std::size_t, std::size_t> find_reference(const Model& model, std::string_view text) {
  const std::vector<Factor>& factors = model.design.factors;
  for (std::size_t equals_index = text.find('='); equals_index != std::string_view::npos;
       equals_index = text.find('=', equals_index + 1)) {
    const auto is_matching_category = [&](const Factor& factor) {
      return factor.has_levels() && table::normalize_column_name(factor.name) ==
                                        table::normalize_column_name(text.substr(0, equals_index));
    };
    auto factor = std::ranges::find(factors, text.substr(0, equals_index), &Factor::name);
    if (factor == factors.end() || !is_matching_category(*factor))
      factor = std::ranges::find_if(factors, is_matching_category);
    if (factor == factors.end()) continue;
    const std::span<const std::string> levels = get_level_names(*factor, model.columns);
    const std::string_view name = trim(text.substr(equals_index + 1));
    std::optional<std::size_t> level =
        table::LevelIndex(levels).find(name, table::parse_cell(name));
    if (!level && name == "(missing)" && factor->kind == FactorKind::category &&
        model.columns[factor->argument[0].column].missing > 0)
      level = levels.size();
    if (level) return {factor - factors.begin(), *level};
    fail("@reference: the column {} has no level {}; its levels are {}", quote(factor->name),
         quote(name), quote_list(levels));
  }
  fail(
      "@reference needs a category and one of its levels, as in sex=female, not {}; a column of "
      "numbers also needs @categorical",
      quote(text));
}

bool has_constant_sum(const Factor& factor) { return factor.has_levels() || factor.sums_to_one; }

/// The independent subspaces that the terms so far span. A term spans one for each subset of its
/// factors that have a constant sum: the product of their contrasts and of all its other factors.
class SpannedSubspaces {
 public:
  SpannedSubspaces(const DesignInfo& design, bool has_intercept) : design_(design) {
    if (has_intercept) subspaces_.emplace();
  }

  /// Adds the subspaces of `term`. Returns, for each bit mask of its factors, whether that subspace
  /// was already spanned.
  std::vector<bool> add_term(const Term& term) {
    std::vector<bool> was_spanned(1UZ << term.factors.size());
    for (std::size_t mask = 0; mask < was_spanned.size(); ++mask) {
      std::vector<std::size_t> factors;
      bool is_subspace = true;
      for (const auto [axis, index] : std::views::enumerate(term.factors)) {
        const bool is_included = (mask >> axis & 1U) != 0;
        if (is_included) factors.push_back(index);
        is_subspace &= is_included || has_constant_sum(design_.factors[index]);
      }
      std::ranges::sort(factors);
      was_spanned[mask] = is_subspace && !subspaces_.insert(std::move(factors)).second;
    }
    return was_spanned;
  }

 private:
  const DesignInfo& design_;
  std::set<std::vector<std::size_t>> subspaces_;
};

}  // namespace

void mark_indicators(const DesignInfo& design, std::span<ColumnSummary> features) {
  for (const Term& term : design.terms) {
    const bool is_indicator =
        is_categorical(design, term) ||
        find_sole_factor(design, term, FactorKind::missing_indicator) != nullptr;
    for (ColumnSummary& feature : features.subspan(term.first_feature, term.feature_count))
      feature.is_indicator = is_indicator;
  }
}

std::vector<LevelRange> list_categories(const DesignInfo& design) {
  std::vector<LevelRange> categories;
  for_each_category(design,
                    [&](const Term& /*term*/, LevelRange levels) { categories.push_back(levels); });
  return categories;
}

std::vector<std::size_t> find_reference_levels(const Model& model) {
  std::vector<std::size_t> levels;
  levels.reserve(model.design.factors.size());
  for (const Factor& factor : model.design.factors)
    levels.push_back(factor.kind == FactorKind::category
                         ? find_most_frequent_level(model.columns[factor.argument[0].column])
                         : 0);
  for (const std::string& reference : model.options.reference) {
    const auto [index, level] = find_reference(model, reference);
    levels[index] = level;
  }
  return levels;
}

std::size_t find_reference_feature(const Model& model, const Term& term,
                                   std::span<const std::size_t> reference_levels) {
  std::size_t offset = 0;
  for (const auto [index, size] :
       std::views::zip(term.factors, get_term_shape(model.design, term, model.columns)))
    offset = offset * size + reference_levels[index];
  return term.first_feature + offset;
}

std::vector<std::size_t> choose_omitted_levels(const Model& model, std::span<const Interval> bounds,
                                               std::span<const double> penalty_factors) {
  const Options& options = model.options;
  const DesignInfo& design = model.design;
  const std::vector<std::size_t> reference_levels = find_reference_levels(model);
  const bool is_unpenalised =
      options.l1.value_or(0) == 0 && options.l2 == 0 && options.plan.paths.empty();
  const auto is_penalised = [&](const Term& term) {
    return !is_unpenalised &&
           std::ranges::any_of(penalty_factors.subspan(term.first_feature, term.feature_count),
                               [](double factor) { return factor > 0; });
  };
  if (options.solver != Solver::automatic || (!is_unpenalised && penalty_factors.empty()) ||
      (options.intercept == false && options.stats != true && !options.formula) ||
      std::ranges::none_of(design.factors, has_constant_sum))
    return {};
  // Without an intercept, the first category acts as the intercept and keeps all its levels.
  SpannedSubspaces subspaces(design, options.intercept == true);
  std::vector<std::size_t> omitted_levels;
  for (const bool is_absorbed : {true, false}) {
    for (const Term& term : design.terms) {
      if (term.is_absorbed != is_absorbed || is_penalised(term) ||
          (!bounds.empty() &&
           std::ranges::any_of(bounds.subspan(term.first_feature, term.feature_count),
                               &Interval::is_bounded)))
        continue;
      // A feature adds nothing if the subspace of its factors that are not at their reference does
      // not.
      const std::vector<bool> was_spanned = subspaces.add_term(term);
      for_each_feature(term, get_term_shape(design, term, model.columns),
                       [&](std::size_t feature, std::span<const std::size_t> indices) {
                         std::size_t mask = 0;
                         for (const auto [axis, index] : std::views::enumerate(term.factors)) {
                           if (indices[axis] != reference_levels[index] ||
                               !has_constant_sum(design.factors[index]))
                             mask |= 1UZ << axis;
                         }
                         if (was_spanned[mask]) omitted_levels.push_back(feature);
                       });
    }
  }
  std::ranges::sort(omitted_levels);
  const std::vector<std::size_t> unseen_features = list_unseen_features(model);
  std::erase_if(omitted_levels,
                [&](std::size_t j) { return std::ranges::binary_search(unseen_features, j); });
  return omitted_levels;
}

void finalize_level_effects(Model& model, std::span<const std::size_t> omitted_levels) {
  if (omitted_levels.empty()) return;
  const auto is_omitted = [&](std::size_t j) {
    return std::ranges::binary_search(omitted_levels, j);
  };
  // A category of one level is still reported as constant.
  std::erase_if(model.report.constant_features, [&](std::size_t j) {
    return is_omitted(j) && find_term(model.design, j).feature_count > 1;
  });
  if (model.statistics) model.statistics->references.assign_range(omitted_levels);
  if (model.statistics || model.options.formula) return;
  std::vector equations(std::from_range, model.equations());
  for_each_category(model.design, [&](const Term& /*term*/, LevelRange levels) {
    const auto omitted = std::ranges::lower_bound(omitted_levels, levels.first);
    if (omitted == omitted_levels.end() || *omitted >= levels.first + levels.count) return;
    for (Equation& equation : equations) {
      const double mean = compute_mean_effect(equation, levels);
      for (double& effect : std::span(equation.coefficients).subspan(levels.first, levels.count))
        effect -= mean;
      CompensatedSum intercept{equation.intercept, equation.intercept_remainder.value_or(0)};
      intercept.add(mean);
      intercept = intercept.to_normalized();
      equation.intercept = intercept.high;
      if (equation.intercept_remainder) equation.intercept_remainder = intercept.low;
    }
  });
  model.set_equations(std::move(equations));
}

}  // namespace gradfit::design
