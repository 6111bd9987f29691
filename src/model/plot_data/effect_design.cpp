#include "model/plot_data/effect_design.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <utility>

#include "design/factors/bins.hpp"
#include "design/terms.hpp"
#include "formula/expression.hpp"

namespace gradfit::model {
namespace {

/// Returns the argument of `factor` where its `variable`, as it is sampled, equals `value`.
double evaluate_factor_argument(const Factor& factor, const EffectVariable& variable,
                                double value) {
  if (factor.argument == variable.expression) return value;
  return formula::Evaluator().evaluate(factor.argument, [&](std::size_t) { return value; });
}

std::vector<double> get_category_weights(const Column& column) {
  return column.level_weights.empty() ? std::vector(column.feature_count(), 1.0)
                                      : column.level_weights;
}

}  // namespace

EffectDesign::EffectDesign(const Model& model, std::span<const ColumnSummary> features,
                           const VariableSample& sample)
    : model_(model),
      features_(features),
      sample_(sample),
      variables_(list_effect_variables(model.design, model.columns)),
      variable_indices_(model.design.factors.size()),
      terms_by_variable_(variables_.size()) {
  for (std::size_t index = 0; index < variables_.size(); ++index) {
    for (const std::size_t factor : variables_[index].factor_indices)
      variable_indices_[factor] = index;
  }
  for (const Term& term : model.design.terms) {
    for (const std::size_t index : list_variables(term)) terms_by_variable_[index].push_back(&term);
  }
}

std::vector<std::size_t> EffectDesign::list_variables(const Term& term) const {
  std::set<std::size_t> indices;
  for (const std::size_t factor : term.factors) {
    if (const std::optional<std::size_t> index = variable_indices_[factor]) indices.insert(*index);
  }
  return {std::from_range, indices};
}

std::vector<const Term*> EffectDesign::list_terms(
    std::span<const std::size_t> variable_indices) const {
  std::set<const Term*> terms;
  for (const std::size_t index : variable_indices) terms.insert_range(terms_by_variable_[index]);
  return {std::from_range, terms};
}

std::vector<double> EffectDesign::compute_level_weights(std::size_t variable_index) {
  const EffectVariable& variable = variables_[variable_index];
  if (variable.is_binned) return get_factor_means(variable.factor_indices[0]);
  if (variable.kind == ColumnKind::boolean) return {1, 1};
  return get_category_weights(model_.columns[variable.expression[0].column]);
}

std::vector<double> EffectDesign::compute_features(const Term& term, const VariableValues& values) {
  std::vector features{1.0};
  for (const auto [index, size] :
       std::views::zip(term.factors, design::get_term_shape(model_.design, term, model_.columns))) {
    const auto entry = values.find(variable_indices_[index].value());
    std::vector<double> factor_values =
        entry == values.end() ? get_factor_means(index) : evaluate_factor(index, entry->second);
    factor_values.resize(size);
    std::vector<double> products;
    products.reserve(features.size() * size);
    for (const auto [left, right] : std::views::cartesian_product(features, factor_values))
      products.push_back(left * right);
    features = std::move(products);
  }
  return features;
}

std::vector<double> EffectDesign::evaluate_factor(std::size_t factor_index, double value) const {
  const Factor& factor = model_.design.factors[factor_index];
  const EffectVariable& variable = variables_[variable_indices_[factor_index].value()];
  std::vector<double> values(
      design::get_term_shape(model_.design, {{}, {factor_index}}, model_.columns)[0]);
  const double argument =
      variable.is_binned ? value : evaluate_factor_argument(factor, variable, value);
  if (std::isnan(argument)) {
    std::ranges::fill(values, NAN);
  } else if (variable.is_binned || factor.kind == FactorKind::category) {
    values[static_cast<std::size_t>(argument)] = 1;
  } else if (factor.kind == FactorKind::bins) {
    values[design::find_bin(factor, argument)] = 1;
  } else if (factor.basis.function_count == 0) {
    values[0] = argument;
  } else {
    std::vector<double> functions(get_basis_width(factor.basis));
    const std::size_t first = evaluate_basis(factor.basis, argument, functions.data());
    std::ranges::copy(functions, std::span(values).subspan(first).begin());
  }
  return values;
}

std::vector<double> EffectDesign::compute_factor_means(std::size_t factor_index) const {
  const std::size_t variable_index = variable_indices_[factor_index].value();
  for (const Term* term : terms_by_variable_[variable_index]) {
    if (term->factors.size() == 1 && term->factors[0] == factor_index)
      return {std::from_range, features_.subspan(term->first_feature, term->feature_count) |
                                   std::views::transform(&ColumnSummary::mean)};
  }
  // A factor without a main effect has no features of its own.
  const Factor& factor = model_.design.factors[factor_index];
  const EffectVariable& variable = variables_[variable_index];
  const std::optional<std::size_t> column = formula::get_sole_column(variable.expression);
  std::vector sums(evaluate_factor(factor_index, NAN).size(), 0.0);
  double total_weight = 0;
  const auto add_value = [&](double value, double weight) {
    const double argument = evaluate_factor_argument(factor, variable, value);
    if (std::isnan(argument)) return;
    total_weight += weight;
    if (factor.has_levels()) {
      sums[factor.kind == FactorKind::bins ? design::find_bin(factor, argument)
                                           : static_cast<std::size_t>(argument)] += weight;
      return;
    }
    for (auto [sum, factor_value] : std::views::zip(sums, evaluate_factor(factor_index, value)))
      sum += weight * factor_value;
  };
  if (variable.kind == ColumnKind::category) {
    for (const auto [level, weight] :
         std::views::enumerate(get_category_weights(model_.columns[column.value()])))
      add_value(static_cast<double>(level), weight);
  } else {
    for (const VariableSample::Row& row : sample_.rows) {
      const double value = row.values[variable_index];
      add_value(std::isnan(value) && column ? model_.columns[*column].mean.value_or(0) : value, 1);
    }
  }
  for (double& sum : sums) sum = total_weight > 0 ? sum / total_weight : 0;
  return sums;
}

const std::vector<double>& EffectDesign::get_factor_means(std::size_t factor_index) {
  const auto [entry, is_new] = factor_means_.try_emplace(factor_index);
  if (is_new) entry->second = compute_factor_means(factor_index);
  return entry->second;
}

}  // namespace gradfit::model
