#include "fit/penalty_factors.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "core/fail.hpp"
#include "design/smooth_terms.hpp"
#include "fit/feature_lookup.hpp"
#include "options/options.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::model {
namespace {

/// Whether the fit has an L1 or L2 penalty. An unset `l2` is the default penalty of a classifier,
/// and the estimated shrinkage of a regressor, which does not count.
bool has_l1_or_l2(const Model& model) {
  const Options& options = model.options;
  return options.l1 > 0 || options.l2 > 0 || uses_cross_validation(options) ||
         (model.is_classifier() && !options.l2);
}

bool may_have_penalty_factors(const Model& model) {
  return !model.options.penalty_factor.empty() || design::has_absorbed_terms(model.design);
}

/// Sets the `factors` of the features that the option's entry `text` names.
void apply_factor_entry(const Model& model, const FeatureLookup& lookup, std::string_view text,
                        std::span<double> factors) {
  // A factor and its square stay far within the range of a double when they multiply a penalty.
  constexpr double min_factor = 1e-50;
  constexpr double max_factor = 1e50;
  const auto [name, number] = split_option_entry(text);
  const std::optional<double> factor = table::parse_plain_number(number);
  if (!name || !factor || !std::isfinite(*factor) || *factor < 0) {
    fail("@penalty_factor needs NAME=NUMBER with a finite number of 0 or more, as in age=0, not {}",
         quote(text));
  }
  if (*factor != 0 && (*factor < min_factor || *factor > max_factor)) {
    fail("@penalty_factor needs 0 or a factor from {:g} to {:g}, not {}", min_factor, max_factor,
         quote(text));
  }
  const std::vector<LevelRange> ranges =
      lookup.find_features(*name, make_diagnostic("@penalty_factor"));
  const auto is_absorbed = [&](LevelRange range) {
    return design::find_term(model.design, range.first).is_absorbed;
  };
  if (*factor > 0 && design::has_absorbed_terms(model.design) &&
      std::ranges::all_of(ranges, is_absorbed)) {
    fail(
        "@penalty_factor: {} is after the | of the formula, so it is never penalized; move it "
        "before the |, or drop its factor",
        quote(*name));
  }
  for (const LevelRange range : ranges)
    std::ranges::fill(factors.subspan(range.first, range.count), *factor);
}

}  // namespace

std::vector<double> compute_penalty_factors(const Model& model) {
  std::vector factors(model.features.size(), 1.0);
  if (!model.options.penalty_factor.empty()) {
    const FeatureLookup lookup(model);
    for (const std::string& text : model.options.penalty_factor)
      apply_factor_entry(model, lookup, text, factors);
  }
  for (const Term& term : model.design.terms) {
    if (term.is_absorbed)
      std::ranges::fill(std::span(factors).subspan(term.first_feature, term.feature_count), 0);
  }
  return factors;
}

std::vector<double> compute_effective_penalty_factors(const Model& model) {
  // Beside smooth terms, each absorbed term has a penalty group of its own instead.
  if (!has_l1_or_l2(model) || !may_have_penalty_factors(model) ||
      design::has_smooth_terms(model.design))
    return {};
  std::vector<double> factors = compute_penalty_factors(model);
  if (std::ranges::all_of(factors, [](double factor) { return factor == 1; })) factors.clear();
  return factors;
}

void apply_penalty_factors(const Model& model, PenaltyGroups& groups) {
  if (!may_have_penalty_factors(model)) return;
  const std::vector<double> factors = compute_penalty_factors(model);
  if (groups.group_indices.empty()) {
    if (model.options.penalty_factor.empty() || has_l1_or_l2(model)) return;
    fail("@penalty_factor has no effect without a penalty; add @l1 or @l2, or drop it");
  }
  std::vector<bool> has_penalized_feature(groups.is_estimated.size());
  for (std::size_t j = 0; j < factors.size(); ++j) {
    if (factors[j] > 0) has_penalized_feature[groups.group_indices[j]] = true;
  }
  for (std::size_t j = 0; j < factors.size(); ++j) {
    const std::size_t group = groups.group_indices[j];
    if (!has_penalized_feature[group]) groups.is_estimated[group] = false;
    if (factors[j] == 1 || (factors[j] == 0 && !groups.is_estimated[group])) continue;
    fail(
        "@penalty_factor cannot give {} the factor {:g}, because the default penalty is estimated "
        "for each category and for the other features together, and allows only 0 for such a "
        "group as a whole; add @l1 or @l2, such as @l2(cv)",
        quote(model.features[j]), factors[j]);
  }
}

}  // namespace gradfit::model
