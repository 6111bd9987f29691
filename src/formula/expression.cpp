#include "formula/expression.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace gradfit::formula {
namespace {

/// In the order of the enumerators.
constexpr auto opcode_names = std::to_array<std::string_view>(
    {"column",  "constant", "negate", "!",     "abs",  "sqrt", "exp", "log", "log2", "log10",
     "log1p",   "sin",      "cos",    "floor", "ceil", "+",    "-",   "*",   "/",    "^",
     "minimum", "maximum",  "<",      "<=",    ">",    ">=",   "==",  "!=",  "&",    "|"});
static_assert(opcode_names.size() == std::to_underlying(Opcode::logical_or) + 1);

}  // namespace

std::string_view get_opcode_name(Opcode opcode) {
  return opcode_names.at(std::to_underlying(opcode));
}

std::optional<Opcode> find_opcode(std::string_view name) {
  const auto opcode =
      static_cast<Opcode>(std::ranges::find(opcode_names, name) - opcode_names.begin());
  if (opcode <= Opcode::constant || opcode > Opcode::logical_or) return {};
  return opcode;
}

double apply_opcode(Opcode opcode, double left, double right) {
  const auto to_number = [](bool value) { return value ? 1.0 : 0.0; };
  switch (opcode) {
    using enum Opcode;
    case column:
    case constant:
      break;
    case negate:
      return -left;
    case logical_not:
      return to_number(left == 0);
    case abs:
      return std::abs(left);
    case sqrt:
      return std::sqrt(left);
    case exp:
      return std::exp(left);
    case log:
      return std::log(left);
    case log2:
      return std::log2(left);
    case log10:
      return std::log10(left);
    case log1p:
      return std::log1p(left);
    case sin:
      return std::sin(left);
    case cos:
      return std::cos(left);
    case floor:
      return std::floor(left);
    case ceil:
      return std::ceil(left);
    case add:
      return left + right;
    case subtract:
      return left - right;
    case multiply:
      return left * right;
    case divide:
      return left / right;
    case power:
      return right == 2 ? left * left : std::pow(left, right);
    case minimum:
      return std::min(left, right);
    case maximum:
      return std::max(left, right);
    case less:
      return to_number(left < right);
    case less_equal:
      return to_number(left <= right);
    case greater:
      return to_number(left > right);
    case greater_equal:
      return to_number(left >= right);
    case equal:
      return to_number(left == right);
    case not_equal:
      return to_number(left != right);
    case logical_and:
      return to_number(left != 0 && right != 0);
    case logical_or:
      return to_number(left != 0 || right != 0);
  }
  return NAN;
}

std::vector<std::size_t> list_columns(const Expression& expression) {
  std::vector<std::size_t> columns;
  for (const Instruction& instruction : expression) {
    if (instruction.opcode == Opcode::column && !std::ranges::contains(columns, instruction.column))
      columns.push_back(instruction.column);
  }
  return columns;
}

}  // namespace gradfit::formula
