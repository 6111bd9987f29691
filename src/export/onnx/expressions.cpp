// The graph uses only the operators that opset 11 defines for doubles and that ONNX Runtime has
// long implemented for them, which excludes `Cos`, `Ceil` and `LessOrEqual`.

#include "export/onnx/expressions.hpp"

#include <numbers>

#include "export/export_model.hpp"
#include "formula/expression.hpp"

namespace gradfit::exporting::onnx {
namespace {

/// Returns the logarithm in the base exp(`base_logarithm`), which is exact at its powers.
std::string add_logarithm(Graph& graph, const std::string& values, double base_logarithm) {
  const std::string quotient =
      graph.add_scalar_node("Div", graph.add_node("Log", {values}), base_logarithm);
  const std::string integer =
      graph.add_node("Floor", {graph.add_scalar_node("Add", quotient, 0.5)});
  const std::string distance = graph.add_node("Abs", {graph.add_node("Sub", {quotient, integer})});
  const std::string tolerance =
      graph.add_scalar_node("Mul", graph.add_node("Abs", {quotient}), logarithm_tolerance);
  return graph.add_node("Where",
                        {graph.add_node("Less", {distance, tolerance}), integer, quotient});
}

std::string add_log1p(Graph& graph, const std::string& values) {
  // The quotient corrects the rounding error of 1 + x.
  const std::string sum = graph.add_scalar_node("Add", values, 1);
  const std::string quotient =
      graph.add_node("Div", {values, graph.add_scalar_node("Sub", sum, 1)});
  return graph.add_node("Where", {graph.add_scalar_node("Equal", sum, 1), values,
                                  graph.add_node("Mul", {graph.add_node("Log", {sum}), quotient})});
}

std::string add_cosine(Graph& graph, const std::string& values) {
  // cos x = 1 − 2 sin²(x / 2)
  const std::string sine = graph.add_node("Sin", {graph.add_scalar_node("Mul", values, 0.5)});
  return graph.add_scalar_node(
      "Add", graph.add_scalar_node("Mul", graph.add_node("Mul", {sine, sine}), -2), 1);
}

/// With one operand, `right` is ignored.
std::string add_operation(Graph& graph, Opcode opcode, const std::string& left,
                          const std::string& right) {
  const auto add_unary = [&](std::string_view type) { return graph.add_node(type, {left}); };
  const auto add_binary = [&](std::string_view type) {
    return graph.add_node(type, {left, right});
  };
  const auto add_indicator = [&](const std::string& condition, bool expected) {
    return graph.add_cast(expected ? condition : graph.add_node("Not", {condition}),
                          ElementType::float64);
  };
  const auto add_zero_tests = [&](std::string_view type) {
    return graph.add_node(
        type, {graph.add_scalar_node("Equal", left, 0), graph.add_scalar_node("Equal", right, 0)});
  };
  switch (opcode) {
    using enum Opcode;
    case column:
    case constant:
      break;
    case negate:
      return add_unary("Neg");
    case logical_not:
      return add_indicator(graph.add_scalar_node("Equal", left, 0), true);
    case abs:
      return add_unary("Abs");
    case sqrt:
      return add_unary("Sqrt");
    case exp:
      return add_unary("Exp");
    case log:
      return add_unary("Log");
    case log2:
      return add_logarithm(graph, left, std::numbers::ln2);
    case log10:
      return add_logarithm(graph, left, std::numbers::ln10);
    case log1p:
      return add_log1p(graph, left);
    case sin:
      return add_unary("Sin");
    case cos:
      return add_cosine(graph, left);
    case floor:
      return add_unary("Floor");
    case ceil:
      return graph.add_node("Neg", {graph.add_node("Floor", {add_unary("Neg")})});
    case add:
      return add_binary("Add");
    case subtract:
      return add_binary("Sub");
    case multiply:
      return add_binary("Mul");
    case divide:
      return add_binary("Div");
    case power:
      return add_binary("Pow");
    case minimum:
      return graph.add_node("Where", {add_binary("Less"), left, right});
    case maximum:
      return graph.add_node("Where", {add_binary("Greater"), left, right});
    case less:
    case greater_equal:
      return add_indicator(add_binary("Less"), opcode == less);
    case greater:
    case less_equal:
      return add_indicator(add_binary("Greater"), opcode == greater);
    case equal:
    case not_equal:
      return add_indicator(add_binary("Equal"), opcode == equal);
    case logical_and:
      return add_indicator(add_zero_tests("Or"), false);
    case logical_or:
      return add_indicator(add_zero_tests("And"), false);
  }
  return left;
}

}  // namespace

std::string add_expression(Graph& graph, const Expression& expression,
                           std::span<const std::string> column_values) {
  Strings stack;
  Strings terms;
  for (const auto [opcode, column, constant] : expression) {
    const std::size_t operand_count = formula::count_operands(opcode);
    if (operand_count == 0) {
      stack.push_back(opcode == Opcode::column ? column_values[column]
                                               : graph.add_double(constant));
      continue;
    }
    const std::string right = stack.back();
    if (operand_count == 2) stack.pop_back();
    stack.back() = add_operation(graph, opcode, stack.back(), right);
    // x − x is 0 for a finite x, and otherwise NaN.
    if (!formula::is_logical(opcode))
      terms.push_back(graph.add_node("Sub", {stack.back(), stack.back()}));
  }
  if (terms.empty()) return stack[0];
  terms.push_back(stack[0]);
  return graph.add_node("Sum", terms);
}

}  // namespace gradfit::exporting::onnx
