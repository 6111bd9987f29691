#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "gradfit/design.hpp"

namespace gradfit::formula {

/// Bounds the cost of a row, and the nesting of an exported query.
constexpr std::size_t max_instruction_count = 200;

/// Returns the name of `opcode` in a model file, which for a function is also that in a formula.
std::string_view get_opcode_name(Opcode opcode);
std::optional<Opcode> find_opcode(std::string_view name);

constexpr std::size_t count_operands(Opcode opcode) {
  return opcode <= Opcode::constant ? 0 : opcode <= Opcode::ceil ? 1 : 2;
}

/// Whether the result of `opcode` is a truth value, as 0 or 1.
constexpr bool is_logical(Opcode opcode) {
  return opcode == Opcode::logical_not || opcode >= Opcode::less;
}

/// Applies an `opcode` that has operands. With one operand, `right` is ignored.
double apply_opcode(Opcode opcode, double left, double right);

inline Expression make_column_expression(std::size_t column) { return {{Opcode::column, column}}; }

/// Returns the column index if `expression` is only a column.
inline std::optional<std::size_t> get_sole_column(const Expression& expression) {
  if (expression.size() != 1 || expression[0].opcode != Opcode::column) return {};
  return expression[0].column;
}

/// Returns the distinct column indices of `expression`, in order of appearance.
std::vector<std::size_t> list_columns(const Expression& expression);

/// Replaces each column index i of `expression` with `get_new_index(i)`.
template <class GetNewIndex>
void renumber_columns(Expression& expression, const GetNewIndex& get_new_index) {
  for (Instruction& instruction : expression) {
    if (instruction.opcode == Opcode::column)
      instruction.column = get_new_index(instruction.column);
  }
}

/// Evaluates expressions, and reuses its stack.
class Evaluator {
 public:
  /// `get_value(index)` gives the value of a column. Returns NaN if any step is not finite.
  template <class GetValue>
  double evaluate(const Expression& expression, const GetValue& get_value) {
    if (stack_.size() < expression.size()) stack_.resize(expression.size());
    std::size_t size = 0;
    for (const Instruction& instruction : expression) {
      double result = instruction.constant;
      if (instruction.opcode == Opcode::column) {
        result = get_value(instruction.column);
      } else if (instruction.opcode != Opcode::constant) {
        const double right = stack_[size - 1];
        size -= count_operands(instruction.opcode);
        result = apply_opcode(instruction.opcode, stack_[size], right);
      }
      if (!std::isfinite(result)) return NAN;
      stack_[size++] = result;
    }
    return stack_[0];
  }

 private:
  std::vector<double> stack_;
};

}  // namespace gradfit::formula
