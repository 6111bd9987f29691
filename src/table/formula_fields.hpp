#pragma once

#include <cstddef>
#include <vector>

#include "core/text.hpp"
#include "formula/expression.hpp"
#include "formula/formula.hpp"
#include "table/table.hpp"

/// Connects the columns of a formula to the fields of a table.
namespace gradfit::table {

/// Returns the ascending indices of the columns in the terms and the offset of `formula`.
std::vector<std::size_t> list_feature_columns(const formula::Formula& formula);

/// Returns the fields that the target is computed from: none, the target's, or those of a formula's
/// response.
std::vector<std::size_t> list_target_fields(const Schema& schema);

/// Marks each field of `schema` with what its uses in `schema.formula` require of its type. The
/// formula's column indices must be field indices.
void apply_formula_types(Schema& schema);

/// Returns `expression` for `row`. Throws `Error` at a cell of that row if the result is not
/// finite. `get_value(field)` gives the inputs, and `name` describes the expression.
template <class GetValue>
double evaluate_row(const Table& table, std::size_t row, const Expression& expression,
                    std::string_view name, formula::Evaluator& evaluator,
                    const GetValue& get_value) {
  const double result = evaluator.evaluate(expression, get_value);
  if (!std::isnan(result)) [[likely]]
    return result;
  const std::vector<std::size_t> fields = formula::list_columns(expression);
  std::string inputs;
  for (const std::size_t field : fields) {
    if (std::isnan(get_value(field)))
      table.reject_cell(
          row, field, "the value is missing, but {} needs it; fill it in or delete the row", name);
    inputs += fmt::format("{}{} is {}", inputs.empty() ? "" : " and ",
                          quote(table.fields[field].name), get_value(field));
  }
  table.reject_cell(row, fields.front(),
                    "{} is not a finite number where {}; correct or delete the row, or change the "
                    "formula, as from log(x) to log1p(x)",
                    name, inputs);
}

/// Returns `evaluate_row` for each row, from the values of its cells.
std::vector<double> evaluate_rows(const Table& table, const Expression& expression,
                                  std::string_view name, ThreadPool& thread_pool);

}  // namespace gradfit::table
