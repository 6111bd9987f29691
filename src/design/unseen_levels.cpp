#include "design/unseen_levels.hpp"

#include <algorithm>
#include <ranges>

#include "design/categories.hpp"

namespace gradfit::design {
namespace {

/// Sets the last coefficient along the axis of each category to the weighted mean of the others.
/// `cell_weights` has one weight per feature of `term`. If it is empty, the levels' own apply.
void average_over_levels(const Model& model, const Term& term, std::vector<double> cell_weights,
                         Equation& equation) {
  const std::vector<std::size_t> shape = get_term_shape(model.design, term, model.columns);
  const auto effects =
      std::span(equation.coefficients).subspan(term.first_feature, term.feature_count);
  std::size_t stride = effects.size();
  for (const auto [index, size] : std::views::zip(term.factors, shape)) {
    stride /= size;
    const Factor& factor = model.design.factors[index];
    if (factor.kind != FactorKind::category) continue;
    const std::vector<double>& level_weights =
        model.columns[factor.argument[0].column].level_weights;
    for (std::size_t block = 0; block < effects.size(); block += size * stride) {
      for (std::size_t first = block; first < block + stride; ++first) {
        double sum = 0;
        double total_weight = 0;
        std::size_t cell = first;
        for (const double level_weight : level_weights) {
          const double weight = cell_weights.empty() ? level_weight : cell_weights[cell];
          sum += weight * effects[cell];
          total_weight += weight;
          cell += stride;
        }
        if (total_weight > 0) effects[cell] = sum / total_weight;
        if (!cell_weights.empty()) cell_weights[cell] = total_weight;
      }
    }
  }
}

bool has_main_effect(const DesignInfo& design, const Term& interaction) {
  return std::ranges::any_of(design.terms, [&](const Term& term) {
    return term.factors.size() == 1 && std::ranges::contains(interaction.factors, term.factors[0]);
  });
}

}  // namespace

void fill_absent_levels(LevelRange levels, std::span<const double> feature_means, double effect,
                        Equation& equation) {
  for (std::size_t j = levels.first; j < levels.first + levels.count; ++j) {
    if (feature_means[j] == 0) equation.coefficients[j] = effect;
  }
}

std::vector<std::size_t> list_unseen_features(const Model& model) {
  std::vector<std::size_t> features;
  for (const Term& term : model.design.terms) {
    if (term.factors.size() == 1) continue;
    const std::vector<std::size_t> shape = get_term_shape(model.design, term, model.columns);
    for_each_feature(term, shape, [&](std::size_t feature, std::span<const std::size_t> indices) {
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (model.design.factors[term.factors[axis]].kind == FactorKind::category &&
            indices[axis] + 1 == shape[axis])
          return features.push_back(feature);
      }
    });
  }
  return features;
}

void fill_unseen_interactions(std::span<const double> feature_means,
                              std::span<const double> finite_means, Model& model) {
  const auto is_interaction = [](const Term& term) { return term.factors.size() > 1; };
  if (std::ranges::none_of(model.design.terms, is_interaction)) return;
  std::vector equations(std::from_range, model.equations());
  for (const Term& term : model.design.terms | std::views::filter(is_interaction)) {
    const bool fills_combinations =
        is_categorical(model.design, term) && !has_main_effect(model.design, term);
    const LevelRange cells{term.first_feature, term.feature_count};
    const std::span finite_weights = finite_means.subspan(cells.first, cells.count);
    for (Equation& equation : equations) {
      if (fills_combinations)
        fill_absent_levels(cells, feature_means,
                           compute_mean_effect(equation, cells, finite_weights), equation);
      average_over_levels(
          model, term, {std::from_range, finite_weights.first(term.is_absorbed ? cells.count : 0)},
          equation);
    }
  }
  model.set_equations(std::move(equations));
  const std::vector<std::size_t> unseen_features = list_unseen_features(model);
  std::erase_if(model.report.constant_features,
                [&](std::size_t j) { return std::ranges::binary_search(unseen_features, j); });
}

}  // namespace gradfit::design
