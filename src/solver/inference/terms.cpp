#include "solver/inference/terms.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

#include "solver/newton/hessian_approximation.hpp"

namespace gradfit::solver {

Terms::Terms(const Objective& objective) {
  const ColumnScaling& scaling = objective.get_scaling();
  std::vector<LevelRange> categories = objective.get_parameterization().categories;
  std::ranges::stable_sort(categories, std::greater(), &LevelRange::count);
  std::size_t listed_count = scaling.get_parameter_count();
  for (const LevelRange levels : categories) {
    if (listed_count * scaling.get_parameter_count() <=
        max_factored_parameter_count * max_factored_parameter_count)
      break;
    unlisted_categories.push_back(levels);
    listed_count -= levels.count * scaling.output_count;
  }
  const std::vector<std::size_t> features =
      list_numeric_features(unlisted_categories, scaling.get_feature_count());
  for (std::size_t output = scaling.output_count > 1 ? 1 : 0; output < scaling.output_count;
       ++output) {
    if (objective.has_intercept()) estimates.push_back({output});
    for (const std::size_t j : features) {
      if (scaling.scale[j] != 0) estimates.push_back({output, j});
    }
    total_count += scaling.scale.size() - std::ranges::count(scaling.scale, 0);
  }
}

double get_contrast_scale(const Objective& objective, const Estimate& term) {
  return term.feature ? objective.get_scaling().scale[*term.feature] : 1;
}

DenseMatrix make_contrasts(const Objective& objective, std::span<const Estimate> terms) {
  const ColumnScaling& scaling = objective.get_scaling();
  const auto feature_count = static_cast<Index>(scaling.get_feature_count());
  DenseMatrix contrasts = DenseMatrix::Zero(objective.size(), std::ssize(terms));
  for (const auto [k, term] : std::views::enumerate(terms)) {
    auto contrast = contrasts.col(k).reshaped(objective.get_output_count(), feature_count + 1);
    auto row = contrast.row(static_cast<Index>(term.equation));
    row[term.feature ? static_cast<Index>(*term.feature) : feature_count] = 1;
    if (!term.feature)
      row.head(feature_count) =
          -as_vector(scaling.shift).cwiseProduct(as_vector(scaling.scale).head(feature_count));
    if (objective.get_output_count() > 1) contrast.row(0) = -row;
  }
  return contrasts;
}

}  // namespace gradfit::solver
