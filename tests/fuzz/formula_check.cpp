#include "fuzz/formula_check.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "formula/expression.hpp"
#include "formula/formula.hpp"

namespace gradfit::test {
namespace {

void check_formula_invariant(bool condition, const char* description) {
  if (!condition) throw std::logic_error(description);
}

void check_expression(const Expression& expression, std::size_t column_count) {
  std::size_t stack_size = 0;
  for (const Instruction& instruction : expression) {
    const std::size_t operand_count = formula::count_operands(instruction.opcode);
    check_formula_invariant(operand_count <= stack_size && instruction.column < column_count &&
                                std::isfinite(instruction.constant),
                            "each instruction must have valid operands");
    stack_size = stack_size + 1 - operand_count;
  }
  check_formula_invariant(stack_size == 1 && expression.size() <= formula::max_instruction_count,
                          "an expression must give one value");
  const double value = formula::Evaluator().evaluate(
      expression, [](std::size_t column) { return static_cast<double>(column) - 1; });
  check_formula_invariant(!std::isinf(value), "an infinite value must become NaN");
}

void check_variable(const formula::Variable& variable, std::size_t column_count) {
  const Expression& code = variable.argument;
  check_expression(code, column_count);
  check_formula_invariant(!formula::list_columns(code).empty(), "a variable must have a column");
  for (const formula::TextComparison& comparison : variable.comparisons) {
    const std::size_t index = comparison.constant_index;
    check_formula_invariant(code.at(index - 1).opcode == Opcode::column &&
                                code.at(index).opcode == Opcode::constant &&
                                formula::is_logical(code.at(index + 1).opcode),
                            "a text must be compared with a column");
  }
}

}  // namespace

bool check_formula(std::string_view text) {
  const std::vector<std::string> names{"y", "a", "b", "c", "d",          "e",   "f",
                                       "g", "h", "x", "z", "unit price", "年龄"};
  const auto resolve_column = [&](const std::string& name,
                                  const Diagnostic& location) -> std::size_t {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) fail("{}: there is no such column", location);
    return found - names.begin();
  };
  formula::Formula result;
  try {
    result = formula::expand_formula(
        formula::parse_syntax(text),
        {names, resolve_column, {std::from_range, std::views::iota(0UZ, names.size())}});
  } catch (const Error&) {
    return false;
  }
  if (result.response) check_variable(*result.response, names.size());
  if (!result.offset.empty()) check_expression(result.offset, names.size());
  for (const formula::Variable& variable : result.variables) check_variable(variable, names.size());
  std::set<std::size_t> used_variables;
  for (const formula::TermSpec& term : result.terms) {
    const std::set distinct(std::from_range, term.variables);
    check_formula_invariant(!distinct.empty() && distinct.size() == term.variables.size() &&
                                distinct.size() <= formula::max_factor_count &&
                                *distinct.rbegin() < result.variables.size(),
                            "a term must have distinct, valid variables");
    used_variables.insert_range(distinct);
  }
  check_formula_invariant(!result.terms.empty() && result.terms.size() <= formula::max_term_count &&
                              used_variables.size() == result.variables.size(),
                          "the terms must be within their limit, and use every variable");
  return true;
}

}  // namespace gradfit::test
