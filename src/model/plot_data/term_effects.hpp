#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/plot_data/effect_variables.hpp"
#include "reduction/shape.hpp"
#include "solver/inference/contrast_intervals.hpp"

namespace gradfit::model {

/// The most classes, and the most values of other variables, in one effect. Each has a colour.
constexpr std::size_t max_curve_count = 6;

/// The contribution of some terms to the margin along one variable, minus its training mean.
struct EffectCurve {
  std::string label;  ///< The values of the other variables, such as `fuel=gas`, or empty.
  std::size_t equation_index = 0;
  std::vector<double> values = {};  ///< NaN where a term is undefined.
  /// Of the 95% intervals. Empty without an `IntervalEstimator`, and NaN where not estimable.
  std::vector<double> half_widths = {};
};

/// The joint effect of the variables of one term, including their lower-order terms.
struct TermEffect {
  std::vector<std::string> variable_names;  ///< The curves run along the first.
  std::vector<std::string> term_names = {};
  ColumnKind kind = ColumnKind::number;  ///< Of the first variable.
  std::vector<double> x = {};            ///< The values of the first variable, or level indices.
  std::vector<std::string> level_names = {};  ///< For each of `x`, if it has levels.
  std::vector<double> percentiles = {};       ///< Of the first variable, unless it has levels.
  std::vector<EffectCurve> curves = {};
  bool omits_levels = false;  ///< Whether a variable has less frequent levels that are not shown.
  bool is_averaged = false;   ///< Whether it is a mean over the variables of other interactions.
};

/// The margins of a model of one numeric variable, and a sample of its rows.
struct FittedCurve {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  std::vector<double> x = {};
  std::vector<double> margins = {};  ///< Row-major, with a row for each of `x`.
  std::vector<double> sample_x = {};
  std::vector<double> sample_y = {};
};

/// The plot data of the terms of a model that was fitted on a table.
struct TermEffects {
  std::vector<TermEffect> effects;  ///< The largest, in the order of the terms.
  std::size_t total_count = 0;      ///< Including those that are not in `effects`.
  std::optional<FittedCurve> fitted_curve;
  std::string missing_band_reason;  ///< Why no curve has `half_widths`, or empty.
  bool is_bayesian = false;         ///< Whether the intervals are those of a penalized fit.
};

/// `features` summarizes the rows that `sample` was drawn from, including the reference levels.
/// `estimate_intervals` may be null.
TermEffects compute_term_effects(const Model& model, std::span<const ColumnSummary> features,
                                 const VariableSample& sample,
                                 const solver::IntervalEstimator& estimate_intervals);

}  // namespace gradfit::model
