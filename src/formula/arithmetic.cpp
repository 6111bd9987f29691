#include "formula/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <ranges>
#include <utility>

#include "core/text.hpp"
#include "formula/expression.hpp"

namespace gradfit::formula {
namespace {

/// Translates arithmetic to postfix instructions.
class ArithmeticCompiler {
 public:
  ArithmeticCompiler(const Syntax& syntax, const ColumnResolver& resolve_column, Variable& variable)
      : syntax_(syntax), resolve_column_(resolve_column), variable_(variable) {}

  void compile_node(const Node& node) {
    switch (node.kind) {
      using enum Node::Kind;
      case name:
      case quoted_name:
        return compile_name(node);
      case number:
        return emit_constant(node, node.number);
      case call:
        return compile_call(node);
      case chain:
        return compile_chain(node);
      case unary:
        compile_node(node.children[0]);
        if (node.text != "+")
          emit_opcode(node, node.text == "-" ? Opcode::negate : Opcode::logical_not);
        return;
      case dot:
        syntax_.reject(node.span, "a . must be a term or the argument of s(); name a column");
      case list:
        syntax_.reject(node.span, "expected one value, not a list");
      case string:
        syntax_.reject(node.span,
                       "text can only follow a comparison with a column, as in I(sex == \"male\"); "
                       "put a column name in `backticks`");
    }
  }

 private:
  void emit_instruction(const Node& node, Instruction instruction) {
    if (variable_.argument.size() == max_instruction_count)
      syntax_.reject(node.span, "the expression exceeds the limit of {} operations; simplify it",
                     max_instruction_count);
    variable_.argument.push_back(instruction);
  }

  void emit_constant(const Node& node, double value) {
    if (!std::isfinite(value)) syntax_.reject(node.span, "the value is not finite; correct it");
    emit_instruction(node, {.constant = value});
  }

  /// Folds an operation whose operands are all constants.
  void emit_opcode(const Node& node, Opcode opcode) {
    Expression& code = variable_.argument;
    const auto operands = std::span(code).last(count_operands(opcode));
    if (!std::ranges::all_of(operands, [](const Instruction& operand) {
          return operand.opcode == Opcode::constant;
        }))
      return emit_instruction(node, {opcode});
    const double value = apply_opcode(opcode, operands.front().constant, operands.back().constant);
    code.resize(code.size() - operands.size());
    emit_constant(node, value);
  }

  void emit_column(const Node& node, const std::string& name) {
    emit_instruction(node,
                     {Opcode::column, resolve_column_(name, syntax_.describe_location(node.span))});
  }

  void compile_name(const Node& node) {
    if (const auto value = find_named_constant(node)) return emit_constant(node, *value);
    emit_column(node, node.text);
  }

  void compile_chain(const Node& node) {
    compile_node(node.children[0]);
    for (const Node& operand : node.children | std::views::drop(1)) {
      const std::optional<Opcode> opcode = find_opcode(operand.prefix);
      if (!opcode)
        syntax_.reject(operand.prefix_span, "a : joins terms; to multiply numbers, write *");
      const bool is_comparison = *opcode >= Opcode::less && *opcode <= Opcode::not_equal;
      if (is_comparison && operand.kind == Node::Kind::string &&
          variable_.argument.back().opcode == Opcode::column) {
        variable_.comparisons.push_back({variable_.argument.size(), operand.text});
        emit_constant(operand, 0);
      } else {
        compile_node(operand);
      }
      emit_opcode(node, *opcode);
    }
  }

  void check_argument_count(const Node& call, std::size_t expected) const {
    const bool has_keyword = std::ranges::any_of(
        call.children, [](const Node& argument) { return !argument.prefix.empty(); });
    if (call.children.size() != expected || has_keyword)
      syntax_.reject(call.span, "{}() takes {}, without keywords", call.text,
                     format_count(expected, "argument"));
  }

  void compile_call(const Node& node) {
    std::string_view name = strip_numpy_prefix(node.text);
    if (name == "I" || name == "Q") {
      check_argument_count(node, 1);
      const Node& argument = node.children[0];
      return name == "Q" && argument.kind == Node::Kind::string
                 ? emit_column(argument, argument.text)
                 : compile_node(argument);
    }
    constexpr auto aliases = std::to_array<std::pair<std::string_view, std::string_view>>(
        {{"pmin", "minimum"}, {"pmax", "maximum"}, {"ceiling", "ceil"}, {"power", "^"}});
    for (const auto& [alias, target] : aliases) name = name == alias ? target : name;
    const std::optional<Opcode> opcode = find_opcode(name);
    if (!opcode) {
      syntax_.reject(
          {node.span.begin, node.span.begin + node.text.size()},
          "there is no such function here; a term may be C, poly, bs, ns, cr, s, cut, center, "
          "scale or offset of an expression with I, log, log2, log10, log1p, exp, sqrt, abs, sin, "
          "cos, floor, ceil, minimum and maximum");
    }
    check_argument_count(node, count_operands(*opcode));
    for (const Node& argument : node.children) compile_node(argument);
    emit_opcode(node, *opcode);
  }

  const Syntax& syntax_;
  const ColumnResolver& resolve_column_;
  Variable& variable_;
};

}  // namespace

std::optional<double> find_named_constant(const Node& node) {
  // `pi` and `inf` alone could well be columns.
  constexpr auto constants =
      std::to_array<std::pair<std::string_view, double>>({{"True", 1},
                                                          {"TRUE", 1},
                                                          {"False", 0},
                                                          {"FALSE", 0},
                                                          {"Inf", HUGE_VAL},
                                                          {"np.inf", HUGE_VAL},
                                                          {"np.pi", std::numbers::pi}});
  for (const auto& [name, value] : constants) {
    if (node.kind == Node::Kind::name && node.text == name) return value;
  }
  return {};
}

void compile_arithmetic(const Syntax& syntax, const Node& node,
                        const ColumnResolver& resolve_column, Variable& variable) {
  ArithmeticCompiler(syntax, resolve_column, variable).compile_node(node);
}

}  // namespace gradfit::formula
