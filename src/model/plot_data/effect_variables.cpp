#include "model/plot_data/effect_variables.hpp"

#include <algorithm>
#include <optional>

#include "formula/expression.hpp"

namespace gradfit::model {

std::vector<EffectVariable> list_effect_variables(const DesignInfo& design,
                                                  std::span<const Column> columns) {
  const std::vector<Factor>& factors = design.factors;
  std::vector<bool> is_used(factors.size());
  for (const Term& term : design.terms) {
    for (const std::size_t index : term.factors) is_used[index] = true;
  }
  std::vector<EffectVariable> variables;
  std::vector<std::optional<std::size_t>> indices_by_column(columns.size());
  for (std::size_t index = 0; index < factors.size(); ++index) {
    const Factor& factor = factors[index];
    if (!is_used[index] || factor.kind == FactorKind::missing_indicator) continue;
    const std::vector<std::size_t> operands = formula::list_columns(factor.argument);
    std::size_t variable_index = variables.size();
    if (operands.size() == 1) {
      const Column& column = columns[operands[0]];
      variable_index = indices_by_column[operands[0]].value_or(variable_index);
      indices_by_column[operands[0]] = variable_index;
      if (variable_index == variables.size())
        variables.push_back(
            {column.name, formula::make_column_expression(operands[0]), column.kind});
    } else {
      variable_index = std::ranges::find(variables, factor.argument, &EffectVariable::expression) -
                       variables.begin();
      if (variable_index == variables.size()) variables.push_back({factor.name, factor.argument});
    }
    variables[variable_index].factor_indices.push_back(index);
  }
  for (EffectVariable& variable : variables)
    variable.is_binned = variable.factor_indices.size() == 1 &&
                         factors[variable.factor_indices[0]].kind == FactorKind::bins;
  return variables;
}

void VariableSample::merge(const VariableSample& other) {
  max_row_count = std::max(max_row_count, other.max_row_count);
  rows.append_range(other.rows);
  std::ranges::sort(rows, {}, &Row::key);
  rows.resize(std::min(rows.size(), max_row_count));
}

}  // namespace gradfit::model
