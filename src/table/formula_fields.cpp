#include "table/formula_fields.hpp"

#include <algorithm>
#include <set>

namespace gradfit::table {
namespace {

/// Marks the fields that `variable` computes with, other than by a comparison with text.
void require_numbers(const formula::Variable& variable, Schema& schema) {
  for (std::size_t index = 0; index < variable.argument.size(); ++index) {
    if (variable.argument[index].opcode != Opcode::column ||
        std::ranges::contains(variable.comparisons, index + 1,
                              &formula::TextComparison::constant_index))
      continue;
    Field& field = schema.fields[variable.argument[index].column];
    if (field.is_category)
      fail(
          "{}: {} needs numbers, but @categorical names the column {}; drop that, and write C() "
          "where it is a category",
          schema.name, variable.name, quote(field.name));
    field.needs_numbers = true;
  }
}

}  // namespace

std::vector<std::size_t> list_feature_columns(const formula::Formula& formula) {
  std::set columns(std::from_range, formula::list_columns(formula.offset));
  for (const formula::Variable& variable : formula.variables)
    columns.insert_range(formula::list_columns(variable.argument));
  return {std::from_range, columns};
}

std::vector<std::size_t> list_target_fields(const Schema& schema) {
  if (const formula::Variable* response = schema.get_computed_response())
    return formula::list_columns(response->argument);
  return schema.target ? std::vector{*schema.target} : std::vector<std::size_t>();
}

void apply_formula_types(Schema& schema) {
  using formula::Transform;
  const formula::Formula& formula = schema.formula.value();
  std::set<std::size_t> category_fields;
  std::set<std::size_t> untyped_fields;
  const auto apply_variable = [&](const formula::Variable& variable) {
    if (variable.is_implicit) return;
    for (const std::size_t field : formula::list_columns(variable.argument))
      schema.fields[field].is_selected = true;
    const std::optional<std::size_t> field = formula::get_sole_column(variable.argument);
    if (field && variable.transform == Transform::category) {
      category_fields.insert(*field);
    } else if (field && variable.transform == Transform::none) {
      untyped_fields.insert(*field);
    } else {
      require_numbers(variable, schema);
      // Levels have no order, but dates do.
      for (const auto& [index, text] : variable.comparisons) {
        if (variable.argument[index + 1].opcode < Opcode::equal)
          untyped_fields.insert(variable.argument[index - 1].column);
      }
    }
  };
  std::ranges::for_each(formula.variables, apply_variable);
  if (formula.response) apply_variable(*formula.response);
  if (!formula.offset.empty()) apply_variable({"offset()", Transform::offset, formula.offset});
  if (schema.weight) schema.fields[*schema.weight].needs_numbers = true;
  // A column that is also used in another way keeps its inferred type.
  for (const std::size_t index : category_fields) {
    Field& field = schema.fields[index];
    field.is_category |=
        !field.needs_numbers && !field.is_numeric && !untyped_fields.contains(index);
  }
}

std::vector<double> evaluate_rows(const Table& table, const Expression& expression,
                                  std::string_view name, ThreadPool& thread_pool) {
  constexpr std::size_t cycles_per_instruction = 15;
  std::vector<double> results;
  resize_large(results, table.row_count);
  const auto evaluate_slice = [&](std::size_t first, std::size_t last) {
    formula::Evaluator evaluator;
    for (std::size_t row = first; row < last; ++row) {
      results[row] = evaluate_row(table, row, expression, name, evaluator,
                                  [&](std::size_t field) { return table.get_value(row, field); });
    }
  };
  thread_pool.for_each_slice(table.row_count, cycles_per_instruction * expression.size(),
                             evaluate_slice);
  return results;
}

}  // namespace gradfit::table
