#include "formula/variable.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "core/text.hpp"
#include "formula/arithmetic.hpp"
#include "formula/expression.hpp"

namespace gradfit::formula {
namespace {

struct Signature {
  std::string_view name;
  Transform transform;
  /// The parameters after the first, separated by spaces. They are in the positional order of the
  /// library that the function comes from, followed by other libraries' keywords.
  std::string_view parameters = {};
};

constexpr auto signatures = std::to_array<Signature>({
    {"offset", Transform::offset},
    {"C", Transform::category, "contrast ref"},
    {"factor", Transform::category},
    {"as.factor", Transform::category},
    {"cut", Transform::cut, "breaks right bins"},
    {"poly", Transform::polynomial, "degree raw"},
    {"bs", Transform::b_spline,
     "df knots degree include_intercept lower_bound upper_bound intercept Boundary.knots"},
    {"ns", Transform::natural_spline, "df knots intercept Boundary.knots"},
    {"cr", Transform::cubic_spline, "df knots lower_bound upper_bound constraints"},
    {"s", Transform::smooth, "k by"},
    {"center", Transform::center},
    {"standardize", Transform::standardize},
    {"scale", Transform::scale},
});

/// Reads the literal arguments of one call into `TransformOptions`.
class OptionReader {
 public:
  OptionReader(const Syntax& syntax, const Signature& signature)
      : syntax_(syntax), signature_(signature) {
    for (const auto parameter : std::views::split(signature.parameters, ' '))
      parameters_.emplace_back(parameter);
  }

  TransformOptions read_options(const Node& call) && {
    std::vector<std::string_view> given;
    for (const Node& argument : call.children | std::views::drop(1)) {
      const std::string_view parameter = find_parameter(argument, given.size());
      if (std::ranges::contains(given, parameter))
        syntax_.reject(argument.span, "{} is given twice; drop one", parameter);
      given.push_back(parameter);
      if (argument.kind != Node::Kind::name || (argument.text != "None" && argument.text != "NULL"))
        read_option(parameter, argument);
    }
    const Transform transform = signature_.transform;
    if (!options_.size && !options_.knots &&
        (transform == Transform::cut || transform == Transform::cubic_spline))
      syntax_.reject(call.span, "add a count or a list, such as 5 or {}=[20, 40]",
                     transform == Transform::cut ? "breaks" : "knots");
    return std::move(options_);
  }

 private:
  [[nodiscard]] std::string_view find_parameter(const Node& argument, std::size_t index) const {
    const bool is_positional = argument.prefix.empty();
    if (is_positional && signature_.transform == Transform::smooth)
      syntax_.reject(argument.span,
                     "s() takes one variable; write s(x, k=20), or s(x) * s(z) for a surface");
    if (is_positional && index < parameters_.size()) return parameters_[index];
    if (std::ranges::contains(parameters_, argument.prefix)) return argument.prefix;
    syntax_.reject(
        is_positional ? argument.span : argument.prefix_span, "{}() has no such parameter; {}",
        signature_.name,
        parameters_.empty() ? "drop it" : fmt::format("it has {}", fmt::join(parameters_, ", ")));
  }

  void read_option(std::string_view parameter, const Node& node) {
    const bool is_breaks = parameter == "breaks" || parameter == "bins";
    if (parameter == "knots" || (is_breaks && is_list(node))) {
      options_.knots = read_list(node, is_breaks);
    } else if (parameter == "df" || parameter == "k" || is_breaks) {
      // A smooth term needs a knot between its ends, and one bin would be a constant.
      options_.size = read_count(node, parameter == "k" ? 3 : is_breaks ? 2 : 1, max_basis_size);
    } else if (parameter == "degree") {
      options_.degree =
          read_count(node, signature_.transform == Transform::b_spline ? 0 : 1, max_degree);
    } else if (parameter == "lower_bound" || parameter == "upper_bound") {
      (parameter == "lower_bound" ? options_.lower_bound : options_.upper_bound) =
          read_number(node);
    } else if (parameter == "Boundary.knots") {
      const std::vector<double> bounds = read_list(node, false);
      if (bounds.size() != 2) syntax_.reject(node.span, "expected two numbers");
      options_.lower_bound = bounds[0];
      options_.upper_bound = bounds[1];
    } else if (parameter == "constraints") {
      if (node.kind != Node::Kind::string || node.text != "center")
        syntax_.reject(node.span, "expected \"center\"");
      options_.is_centered = true;
    } else if (parameter == "contrast" || parameter == "ref") {
      read_reference(parameter == "ref", node);
    } else if (parameter != "by") {
      (parameter == "raw"     ? options_.is_raw
       : parameter == "right" ? options_.is_right_closed
                              : options_.includes_intercept) = read_flag(node);
    }
  }

  static bool is_list(const Node& node) {
    return node.kind == Node::Kind::list || (node.kind == Node::Kind::call && node.text == "c");
  }

  [[nodiscard]] double read_number(const Node& node, bool allows_infinity = false) const {
    if (node.kind == Node::Kind::unary && node.text == "-")
      return -read_number(node.children[0], allows_infinity);
    if (allows_infinity && find_named_constant(node) == HUGE_VAL) return HUGE_VAL;
    Variable constant;
    const auto reject_column = [](const std::string& /*name*/,
                                  const Diagnostic& location) -> std::size_t {
      fail("{}: expected a number", location);
    };
    compile_arithmetic(syntax_, node, reject_column, constant);
    return constant.argument[0].constant;
  }

  [[nodiscard]] bool read_flag(const Node& node) const {
    const std::optional<double> value = find_named_constant(node);
    if (value != 0 && value != 1) syntax_.reject(node.span, "expected True or False");
    return value == 1;
  }

  [[nodiscard]] std::size_t read_count(const Node& node, std::size_t min, std::size_t max) const {
    const double value = read_number(node);
    if (value != std::floor(value) || value < static_cast<double>(min) ||
        value > static_cast<double>(max))
      syntax_.reject(node.span, "expected an integer from {} to {}", min, max);
    return static_cast<std::size_t>(value);
  }

  [[nodiscard]] std::vector<double> read_list(const Node& node, bool allows_infinity) const {
    std::vector<double> values;
    for (const Node& element : is_list(node) ? std::span(node.children) : std::span(&node, 1))
      values.push_back(read_number(element, allows_infinity));
    if (values.size() > max_basis_size)
      syntax_.reject(node.span, "the list has more than the limit of {} numbers; shorten it",
                     max_basis_size);
    std::ranges::sort(values);
    return values;
  }

  /// Reads a level, or patsy's `Treatment` with an optional level.
  void read_reference(bool is_level, const Node& node) {
    if (!is_level && (node.text != "Treatment" || node.children.size() > 1))
      syntax_.reject(
          node.span,
          "only treatment contrasts are supported; write Treatment(\"level\") or ref=\"level\"");
    if (!is_level && node.children.empty()) return;
    const Node& level = is_level ? node : node.children[0];
    options_.reference =
        level.kind == Node::Kind::string ? level.text : std::string(syntax_.get_source(level.span));
  }

  const Syntax& syntax_;
  const Signature& signature_;
  std::vector<std::string_view> parameters_;
  TransformOptions options_;
};

}  // namespace

Variable read_variable(const Syntax& syntax, const Node& node,
                       const ColumnResolver& resolve_column) {
  Variable variable{make_printable(syntax.get_source(node.span))};
  const Node* argument = &node;
  const auto* signature = std::ranges::find(signatures, node.text, &Signature::name);
  if (node.kind == Node::Kind::call && signature != signatures.end()) {
    if (node.children.empty() || !node.children[0].prefix.empty())
      syntax.reject(node.span, "the first argument must be a column, as in {}(x)", node.text);
    variable.transform = signature->transform;
    variable.options = OptionReader(syntax, *signature).read_options(node);
    argument = node.children.data();
    if (argument->kind == Node::Kind::dot && variable.transform == Transform::smooth)
      return variable;
  }
  compile_arithmetic(syntax, *argument, resolve_column, variable);
  if (list_columns(variable.argument).empty())
    syntax.reject(argument->span, "a constant cannot be a term; put a column name in `backticks`");
  const bool is_learned =
      variable.transform != Transform::none &&
      (variable.transform != Transform::category || !is_logical(variable.argument.back().opcode));
  if (is_learned && !variable.comparisons.empty())
    syntax.reject(
        argument->span,
        "{}() cannot compare with text; join it to a term such as I(sex == \"male\") with :",
        node.text);
  return variable;
}

}  // namespace gradfit::formula
