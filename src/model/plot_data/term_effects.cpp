#include "model/plot_data/term_effects.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>
#include <utility>

#include "data/scoring.hpp"
#include "design/terms.hpp"
#include "formula/expression.hpp"
#include "model/plot_data/effect_design.hpp"
#include "table/values/dates.hpp"

namespace gradfit::model {
namespace {

constexpr std::size_t max_plot_count = 24;  // Eight rows, and 7 to 30 kB of SVG for each plot.

/// The ascending variable indices of one `TermEffect`.
using VariableSet = std::vector<std::size_t>;

/// Some values of one variable.
struct VariableGrid {
  std::vector<double> values;
  std::vector<std::string> labels = {};
  bool omits_levels = false;
};

/// Returns the ascending indices of the `max_count` largest `sizes`.
std::vector<std::size_t> select_largest(std::span<const double> sizes, std::size_t max_count) {
  std::vector indices(std::from_range, std::views::iota(0UZ, sizes.size()));
  std::ranges::stable_sort(indices, std::greater(), [&](std::size_t k) { return sizes[k]; });
  indices.resize(std::min(indices.size(), max_count));
  std::ranges::sort(indices);
  return indices;
}

/// Returns the element at `fraction` of `sorted_values`, which must not be empty.
double get_sorted_quantile(std::span<const double> sorted_values, double fraction) {
  return sorted_values[std::lround(fraction * static_cast<double>(sorted_values.size() - 1))];
}

/// Formats `value` with enough digits to distinguish it from the other `values`.
std::string format_variable_value(double value, ColumnKind kind, const std::set<double>& values) {
  constexpr int min_digit_count = 3;
  constexpr double max_fixed_magnitude = 1e9;
  if (kind == ColumnKind::date) return table::format_cell_value(value, kind);
  const auto format = [](double number, int digit_count) {
    const std::string text = fmt::format("{:.{}g}", number, digit_count);
    return text.contains("e+") && std::abs(number) < max_fixed_magnitude
               ? fmt::format("{:.0f}", number)
               : text;
  };
  int digit_count = min_digit_count;
  while (std::ranges::count_if(values, [&](double other) {
           return format(other, digit_count) == format(value, digit_count);
         }) > 1)
    ++digit_count;
  return format(value, digit_count);
}

class EffectBuilder {
 public:
  EffectBuilder(const Model& model, std::span<const ColumnSummary> features,
                const VariableSample& sample)
      : model_(model), features_(features), sample_(sample), design_(model, features, sample) {}

  /// Returns the variables of each term that is not absorbed, unless another term has them all.
  [[nodiscard]] std::vector<VariableSet> list_variable_sets() const {
    std::vector<VariableSet> sets;
    std::set<VariableSet> visited;
    for (const Term& term : model_.design.terms) {
      VariableSet set = design_.list_variables(term);
      if (term.is_absorbed || set.empty() || !visited.insert(set).second) continue;
      const auto is_superset = [&](const Term* other) {
        const VariableSet other_set = design_.list_variables(*other);
        return !other->is_absorbed && other_set != set && std::ranges::includes(other_set, set);
      };
      if (std::ranges::none_of(design_.list_terms({set.data(), 1}), is_superset))
        sets.push_back(std::move(set));
    }
    return sets;
  }

  /// Returns the variance of the effect of `set`, as if only the levels of a term were correlated.
  [[nodiscard]] double estimate_effect_variance(const VariableSet& set) const {
    double variance = 0;
    for (const Term* term : design_.list_terms(set)) {
      if (!is_within(*term, set)) continue;
      const std::span features = features_.subspan(term->first_feature, term->feature_count);
      const std::vector means(std::from_range,
                              features | std::views::transform(&ColumnSummary::mean));
      const bool has_levels = design::is_categorical(model_.design, *term);
      for (const Equation& equation : model_.equations()) {
        const double mean_effect =
            has_levels ? compute_mean_effect(equation, {term->first_feature, means.size()}, means)
                       : 0;
        for (std::size_t k = 0; k < means.size(); ++k) {
          const double deviation =
              has_levels ? std::sqrt(means[k]) : features[k].standard_deviation;
          variance += std::pow(
              deviation * (equation.coefficients[term->first_feature + k] - mean_effect), 2);
        }
      }
    }
    return std::isnan(variance) ? 0 : variance;
  }

  /// Returns nothing if the first variable is constant, or the terms have too many features.
  std::optional<TermEffect> compute_effect(const VariableSet& set,
                                           const solver::IntervalEstimator& estimate_intervals) {
    constexpr std::size_t max_weight_count = 25'000'000;  // 200 MB for each copy of the contrasts.
    constexpr std::size_t max_level_count = 20;
    constexpr std::size_t percentile_count = 100;
    const std::vector<std::size_t> order = order_variables(set);
    const EffectVariable& first = design_.get_variables()[order[0]];
    const std::vector<double> sorted_values = sort_sampled_values(order[0]);
    VariableGrid grid = first.has_levels() ? select_levels(order[0], max_level_count)
                                           : VariableGrid{make_curve_grid(first, sorted_values)};
    TermEffect effect{{}, {}, first.kind, std::move(grid.values), std::move(grid.labels)};
    effect.omits_levels = grid.omits_levels;
    for (const std::size_t index : order)
      effect.variable_names.push_back(design_.get_variables()[index].name);
    for (std::size_t k = 0; k <= percentile_count && !first.has_levels() && !sorted_values.empty();
         ++k)
      effect.percentiles.push_back(
          get_sorted_quantile(sorted_values, static_cast<double>(k) / percentile_count));

    const std::vector<const Term*> terms = design_.list_terms(set);
    solver::Contrasts contrasts;
    std::vector<double> centre;
    for (const Term* term : terms) {
      const auto indices =
          std::views::iota(term->first_feature, term->first_feature + term->feature_count);
      contrasts.feature_indices.append_range(indices);
      if (is_within(*term, set)) {
        effect.term_names.push_back(term->name);
        for (const std::size_t j : indices) centre.push_back(features_[j].mean);
      } else {
        effect.is_averaged = true;
        centre.append_range(design_.compute_features(*term, {}));
      }
    }
    if (effect.x.size() < 2 || centre.size() * effect.x.size() > max_weight_count) return {};

    for (auto& [values, label] : list_conditions(std::span(order).subspan(1), effect)) {
      contrasts.weights.clear();
      for (const double x : effect.x) {
        values[order[0]] = x;
        for (const Term* term : terms)
          contrasts.weights.append_range(design_.compute_features(*term, values));
      }
      for (std::size_t k = 0; k < contrasts.weights.size(); ++k)
        contrasts.weights[k] -= centre[k % centre.size()];
      append_curves(label, contrasts, estimate_intervals, effect.curves);
    }
    return effect;
  }

  /// Returns nothing unless the margin is a function of one numeric variable.
  std::optional<FittedCurve> compute_fitted_curve() {
    const std::vector<EffectVariable>& variables = design_.get_variables();
    if (variables.size() != 1 || variables[0].has_levels() || model_.has_offsets()) return {};
    FittedCurve curve{variables[0].name, variables[0].kind,
                      make_curve_grid(variables[0], sort_sampled_values(0))};
    for (const double x : curve.x) {
      for (const Equation& equation : model_.equations()) {
        double margin = equation.intercept;
        for (const Term* term : design_.list_terms(VariableSet{0})) {
          const std::vector<double> features = design_.compute_features(*term, {{0, x}});
          margin = std::inner_product(features.begin(), features.end(),
                                      &equation.coefficients[term->first_feature], margin);
        }
        curve.margins.push_back(margin);
      }
    }
    for (const VariableSample::Row& row : sample_.rows) {
      curve.sample_x.push_back(row.values[0]);
      curve.sample_y.push_back(row.target);
    }
    return curve;
  }

 private:
  [[nodiscard]] bool is_within(const Term& term, const VariableSet& set) const {
    return std::ranges::includes(set, design_.list_variables(term));
  }

  /// Returns `set` with the variables of most values first: splines, other numbers, then levels.
  std::vector<std::size_t> order_variables(VariableSet set) {
    std::ranges::stable_sort(set, std::greater(), [&](std::size_t index) {
      const EffectVariable& variable = design_.get_variables()[index];
      if (variable.has_levels())
        return std::pair(false, design_.compute_level_weights(index).size());
      std::size_t function_count = 1;
      for (const std::size_t factor : variable.factor_indices)
        function_count =
            std::max(function_count, model_.design.factors[factor].basis.function_count);
      return std::pair(true, function_count);
    });
    return set;
  }

  [[nodiscard]] std::vector<double> sort_sampled_values(std::size_t variable_index) const {
    std::vector<double> values;
    for (const VariableSample::Row& row : sample_.rows) {
      if (std::isfinite(row.values[variable_index])) values.push_back(row.values[variable_index]);
    }
    std::ranges::sort(values);
    return values;
  }

  /// Returns equally spaced points over the training range, and quantiles, which resolve the dense
  /// part of a skewed variable.
  [[nodiscard]] std::vector<double> make_curve_grid(const EffectVariable& variable,
                                                    std::span<const double> sorted_values) const {
    constexpr double segment_count = 100;  // About 3 pixels each.
    constexpr int segments_per_quantile = 5;
    const std::optional<std::size_t> column = formula::get_sole_column(variable.expression);
    double low = column ? model_.columns[*column].low : 0;
    double high = column ? model_.columns[*column].high : 0;
    if (low == high && !sorted_values.empty()) {
      low = sorted_values.front();
      high = sorted_values.back();
    }
    std::set<double> points;
    for (int k = 0; k <= segment_count; ++k) {
      points.insert(std::lerp(low, high, k / segment_count));
      if (k % segments_per_quantile == 0 && !sorted_values.empty())
        points.insert(std::clamp(get_sorted_quantile(sorted_values, k / segment_count), low, high));
    }
    return {std::from_range, points};
  }

  /// Returns the `max_count` most frequent levels of a variable, in their own order.
  VariableGrid select_levels(std::size_t variable_index, std::size_t max_count) {
    const EffectVariable& variable = design_.get_variables()[variable_index];
    const std::vector<double> weights = design_.compute_level_weights(variable_index);
    const std::vector<std::string> truth_names{"false", "true"};
    const std::vector<std::string>& names =
        variable.is_binned ? model_.design.factors[variable.factor_indices[0]].labels
        : variable.kind == ColumnKind::boolean
            ? truth_names
            : model_.columns[variable.expression[0].column].levels;
    VariableGrid grid{{}, {}, weights.size() > max_count};
    for (const std::size_t level : select_largest(weights, max_count)) {
      grid.values.push_back(static_cast<double>(level));
      grid.labels.push_back(level < names.size() ? names[level] : "(missing)");
    }
    return grid;
  }

  /// Returns up to `max_count` of the 10th, 50th and 90th percentiles of a numeric variable.
  [[nodiscard]] VariableGrid select_percentiles(std::size_t variable_index,
                                                std::size_t max_count) const {
    const std::vector<double> sorted_values = sort_sampled_values(variable_index);
    if (sorted_values.empty()) return {};
    const auto get_quantiles = [&](std::vector<double> fractions) {
      for (double& fraction : fractions) fraction = get_sorted_quantile(sorted_values, fraction);
      return std::set(std::from_range, fractions);
    };
    std::set<double> values = get_quantiles(max_count > 2   ? std::vector{0.1, 0.5, 0.9}
                                            : max_count > 1 ? std::vector{0.1, 0.9}
                                                            : std::vector{0.5});
    if (values.size() == 1 && max_count > 1) values = get_quantiles({0, 1});  // A rare indicator.
    VariableGrid grid{{std::from_range, values}};
    for (const double value : values)
      grid.labels.push_back(
          format_variable_value(value, design_.get_variables()[variable_index].kind, values));
    return grid;
  }

  /// Returns the combinations of values of `variable_indices` that each get a curve, with their
  /// labels. Updates `effect.omits_levels`.
  std::vector<std::pair<VariableValues, std::string>> list_conditions(
      std::span<const std::size_t> variable_indices, TermEffect& effect) {
    std::vector<std::pair<VariableValues, std::string>> conditions(1);
    for (std::size_t remaining_count = variable_indices.size(); remaining_count-- > 0;) {
      const std::size_t index = variable_indices[remaining_count];
      const EffectVariable& variable = design_.get_variables()[index];
      // Each remaining variable can still get two values.
      const std::size_t max_count =
          std::max(1UZ, max_curve_count / conditions.size() >> remaining_count);
      const VariableGrid grid = variable.has_levels() ? select_levels(index, max_count)
                                                      : select_percentiles(index, max_count);
      effect.omits_levels |= grid.omits_levels;
      const std::string& name = variable.is_binned
                                    ? model_.design.factors[variable.factor_indices[0]].name
                                    : variable.name;
      for (auto& [values, label] : std::exchange(conditions, {})) {
        for (const auto [value, text] : std::views::zip(grid.values, grid.labels)) {
          values[index] = value;
          conditions.emplace_back(
              values, fmt::format("{}{}{}={}", label, label.empty() ? "" : ", ", name, text));
        }
      }
      if (conditions.empty()) break;
    }
    return conditions;
  }

  /// Appends the curve of `contrasts` for each equation, or for those of the most frequent classes.
  void append_curves(const std::string& label, solver::Contrasts& contrasts,
                     const solver::IntervalEstimator& estimate_intervals,
                     std::vector<EffectCurve>& curves) const {
    const std::span<const Equation> equations = model_.equations();
    const auto equation_count = static_cast<double>(equations.size());
    std::vector<double> class_counts(equations.size());
    std::vector<double> mean_coefficients(contrasts.feature_indices.size());
    if (equations.size() > 1) {
      for (const VariableSample::Row& row : sample_.rows)
        ++class_counts.at(static_cast<std::size_t>(row.target));
      for (const Equation& equation : equations) {
        for (auto [mean, j] : std::views::zip(mean_coefficients, contrasts.feature_indices))
          mean += equation.coefficients[j] / equation_count;
      }
    }
    const std::size_t first_curve = curves.size();
    for (const std::size_t index : select_largest(class_counts, max_curve_count)) {
      EffectCurve& curve = curves.emplace_back(label, index);
      for (const auto row : contrasts.weights | std::views::chunk(mean_coefficients.size())) {
        double& value = curve.values.emplace_back();
        for (const auto [weight, j, mean] :
             std::views::zip(row, contrasts.feature_indices, mean_coefficients))
          value += weight * (equations[index].coefficients[j] - mean);
      }
    }
    if (!estimate_intervals) return;
    std::ranges::replace_if(contrasts.weights, [](double x) { return !std::isfinite(x); }, 0);
    for (EffectCurve& curve : std::span(curves).subspan(first_curve)) {
      contrasts.equation_index = curve.equation_index;
      curve.half_widths = estimate_intervals(contrasts);
    }
  }

  const Model& model_;
  std::span<const ColumnSummary> features_;
  const VariableSample& sample_;
  EffectDesign design_;
};

}  // namespace

TermEffects compute_term_effects(const Model& model, std::span<const ColumnSummary> features,
                                 const VariableSample& sample,
                                 const solver::IntervalEstimator& estimate_intervals) {
  EffectBuilder builder(model, features, sample);
  const std::vector<VariableSet> sets = builder.list_variable_sets();
  std::vector<double> variances;
  variances.reserve(sets.size());
  for (const VariableSet& set : sets) variances.push_back(builder.estimate_effect_variance(set));
  TermEffects result;
  result.total_count = sets.size();
  result.fitted_curve = builder.compute_fitted_curve();
  // Under softmax, an interaction has a plot for each class.
  const bool has_interaction =
      std::ranges::any_of(sets, [](const VariableSet& set) { return set.size() > 1; });
  const std::size_t plots_per_effect =
      has_interaction ? std::min(max_curve_count, model.equations().size()) : 1;
  for (const std::size_t index : select_largest(variances, max_plot_count / plots_per_effect)) {
    std::optional<TermEffect> effect = builder.compute_effect(sets[index], estimate_intervals);
    if (effect && !effect->curves.empty()) {
      result.effects.push_back(std::move(*effect));
    } else {
      --result.total_count;
    }
  }
  return result;
}

}  // namespace gradfit::model
