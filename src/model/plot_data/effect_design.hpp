#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "model/plot_data/effect_variables.hpp"
#include "reduction/shape.hpp"

namespace gradfit::model {

/// The values of some variables, by their index in `list_effect_variables`.
using VariableValues = std::map<std::size_t, double>;

/// Evaluates the terms of a model as functions of its variables.
class EffectDesign {
 public:
  /// It borrows the arguments, which are as for `compute_term_effects`.
  EffectDesign(const Model& model, std::span<const ColumnSummary> features,
               const VariableSample& sample);

  [[nodiscard]] const std::vector<EffectVariable>& get_variables() const { return variables_; }
  /// Returns the ascending indices of the variables of `term`.
  [[nodiscard]] std::vector<std::size_t> list_variables(const Term& term) const;
  /// Returns the terms that depend on any of `variable_indices`, in order.
  [[nodiscard]] std::vector<const Term*> list_terms(
      std::span<const std::size_t> variable_indices) const;
  /// Returns the relative weight of each level of a variable that `has_levels`.
  std::vector<double> compute_level_weights(std::size_t variable_index);

  /// Returns the features of `term` at `values`. A factor of another variable is replaced by its
  /// training mean. They are NaN if an argument is not finite.
  std::vector<double> compute_features(const Term& term, const VariableValues& values);

 private:
  /// Returns the values of a factor at the `value` of its variable, without an unseen level.
  [[nodiscard]] std::vector<double> evaluate_factor(std::size_t factor_index, double value) const;
  [[nodiscard]] std::vector<double> compute_factor_means(std::size_t factor_index) const;
  const std::vector<double>& get_factor_means(std::size_t factor_index);

  const Model& model_;
  std::span<const ColumnSummary> features_;
  const VariableSample& sample_;
  std::vector<EffectVariable> variables_;
  std::vector<std::optional<std::size_t>> variable_indices_;  ///< By factor.
  std::vector<std::vector<const Term*>> terms_by_variable_;
  std::map<std::size_t, std::vector<double>> factor_means_;  ///< Those computed so far.
};

}  // namespace gradfit::model
