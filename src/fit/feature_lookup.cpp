#include "fit/feature_lookup.hpp"

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "formula/expression.hpp"

namespace gradfit::model {
namespace {

bool are_equal_without_spaces(std::string_view left, std::string_view right) {
  const auto skip_spaces = std::views::filter([](char character) { return character != ' '; });
  return std::ranges::equal(left | skip_spaces, right | skip_spaces);
}

}  // namespace

OptionEntry split_option_entry(std::string_view text) {
  const std::size_t equals_index = text.rfind('=');
  if (equals_index == std::string_view::npos) return {std::nullopt, trim(text)};
  return {trim(text.substr(0, equals_index)), trim(text.substr(equals_index + 1))};
}

FeatureLookup::FeatureLookup(const Model& model) : model_(model) {
  for (const auto [j, name] : std::views::enumerate(model.features)) feature_indices_[name] = j;
  for (const Term& term : model.design.terms) {
    for (const std::size_t factor_index : term.factors) {
      for (const std::size_t column :
           formula::list_columns(model.design.factors[factor_index].argument))
        term_and_column_ranges_[model.columns[column].name].push_back(
            {term.first_feature, term.feature_count});
    }
  }
  for (const Term& term : model.design.terms)
    term_and_column_ranges_[term.name] = {{term.first_feature, term.feature_count}};
}

std::vector<LevelRange> FeatureLookup::find_features(std::string_view name,
                                                     const Diagnostic& option) const {
  if (const auto found = term_and_column_ranges_.find(name); found != term_and_column_ranges_.end())
    return found->second;
  if (const auto found = feature_indices_.find(name); found != feature_indices_.end())
    return {{found->second, 1}};
  for (const Term& term : model_.design.terms) {
    if (are_equal_without_spaces(term.name, name))
      return {{term.first_feature, term.feature_count}};
  }
  for (std::size_t j = 0; j < model_.features.size(); ++j) {
    if (are_equal_without_spaces(model_.features[j], name)) return {{j, 1}};
  }
  fail("{}: there is no feature {}; the features are {}", option, quote(name),
       quote_list(model_.features));
}

}  // namespace gradfit::model
