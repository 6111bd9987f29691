#include "export/sql/expressions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numbers>
#include <utility>
#include <vector>

#include "export/literals.hpp"
#include "formula/expression.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Where range errors abort the query, results lie between exp(−700) and exp(700), which is 1e304.
/// With operands up to that bound, the sums in one expression cannot overflow.
constexpr int max_logarithm = 700;

/// An SQL expression of type double that needs no parentheses as an operand.
struct Operand {
  std::string text;
  std::size_t depth = 0;      ///< The nesting depth, which is 0 for a reference or a literal.
  bool may_overflow = false;  ///< Whether it may be infinite or NaN instead of NULL.
};

/// Translates the instructions of one expression.
class ExpressionWriter {
 public:
  ExpressionWriter(Query& query, const Factor& factor)
      : scope_{query, query.get_dialect(), factor.name},
        dialect_(query.get_dialect()),
        expression_(factor.argument) {}

  std::string define_result(std::span<const ExportColumn> columns,
                            std::span<const ColumnFeatures> features) && {
    std::vector<Operand> stack;
    for (std::size_t index = 0; index < expression_.size(); ++index) {
      const auto [opcode, column, constant] = expression_[index];
      if (opcode == Opcode::constant) {
        stack.push_back(make_constant(constant));
      } else if (opcode != Opcode::column) {
        Operand right;
        if (formula::count_operands(opcode) == 2) {
          right = std::move(stack.back());
          stack.pop_back();
        }
        stack.back() = apply_opcode(opcode, std::move(stack.back()), std::move(right));
      } else if (columns[column].column.is_quantity()) {
        stack.push_back({features[column].value});
      } else {
        // `ExportModel` has checked that a level index and a comparison follow.
        const auto level = static_cast<std::size_t>(expression_[++index].constant);
        stack.push_back(
            apply_opcode(expression_[++index].opcode, {features[column].value},
                         {dialect_.quote_string(columns[column].column.levels[level])}));
      }
    }
    const Operand result = require_finite(stack[0]);
    if (result.depth == 0) return result.text;
    return scope_.query.define_value(scope_.column_name, "", result.text);
  }

 private:
  [[nodiscard]] Operand make_constant(double value) const {
    const std::string literal = dialect_.double_literal(format_double_literal(value));
    return {literal.starts_with('-') ? '(' + literal + ')' : literal};
  }

  /// Returns `operand` as a reference or a literal, so that it can be repeated.
  [[nodiscard]] Operand define_step(Operand operand) const {
    if (operand.depth == 0) return operand;
    return {scope_.define_value("step", std::move(operand.text)), 0, operand.may_overflow};
  }

  [[nodiscard]] Operand require_finite(const Operand& operand) const {
    if (!operand.may_overflow) return operand;
    // NaN fails the comparison, because it is greater than any number.
    return combine("CASE WHEN abs({0}) <= 1e304 THEN {0} END", operand);
  }

  /// Substitutes the operands for {0} and {1} in `pattern`, and `max_logarithm` for {2}.
  [[nodiscard]] Operand combine(std::string_view pattern, Operand left, Operand right = {}) const {
    constexpr std::size_t max_depth = 4;  // SQLite's parser overflows at about 30 nested calls.
    for (const auto& [operand, placeholder] : {std::pair(&left, "{0}"), std::pair(&right, "{1}")}) {
      if (operand->depth >= max_depth || pattern.find(placeholder) != pattern.rfind(placeholder))
        *operand = define_step(std::move(*operand));
    }
    return {Pattern{pattern}(left.text, right.text, max_logarithm),
            std::max(left.depth, right.depth) + 1};
  }

  /// Like `combine`, for an operation that may overflow. `guarded_pattern` is for a dialect with
  /// range errors.
  [[nodiscard]] Operand combine_unbounded(std::string_view pattern,
                                          std::string_view guarded_pattern, const Operand& left,
                                          const Operand& right = {}) const {
    if (dialect_.has_range_errors) return combine(guarded_pattern, left, right);
    Operand result = combine(pattern, left, right);
    result.may_overflow = true;
    return result;
  }

  /// Converts `condition` to 0, 1 or NULL.
  [[nodiscard]] Operand combine_condition(std::string_view condition, const Operand& left,
                                          const Operand& right = {}) const {
    return combine(fmt::format("({} * CAST({} AS INTEGER))", make_constant(1).text, condition),
                   left, right);
  }

  [[nodiscard]] Operand apply_logarithm(const Operand& operand) const {
    return combine("ln(CASE WHEN {0} > 0 THEN {0} END)", operand);
  }

  /// The databases' own functions are not all exact at the powers of the base.
  [[nodiscard]] Operand apply_logarithm(const Operand& operand, double base_logarithm) const {
    return combine("CASE WHEN abs({0} - round({0})) <= {1} * abs({0}) THEN round({0}) ELSE {0} END",
                   combine("({0} / {1})", apply_logarithm(operand), make_constant(base_logarithm)),
                   make_constant(logarithm_tolerance));
  }

  [[nodiscard]] Operand apply_rounding(std::string_view function, const Operand& operand) const {
    if (!dialect_.rounds_to_integer_type)
      return combine(fmt::format("{}({{0}})", function), operand);
    // From 2^52 on, every double is an integer.
    return combine(
        fmt::format("CASE WHEN abs({{0}}) < 1e16 THEN {}({{0}}) ELSE {{0}} END", function),
        operand);
  }

  [[nodiscard]] Operand apply_opcode(Opcode opcode, Operand left, Operand right) const {
    // The results of the others are not finite if an operand is not.
    if (opcode != Opcode::add && opcode != Opcode::subtract && opcode != Opcode::multiply) {
      left = require_finite(left);
      right = require_finite(right);
    }
    switch (opcode) {
      using enum Opcode;
      case column:
      case constant:
        break;
      case negate:
        return combine("(-{0})", left);
      case logical_not:
        return combine_condition("{0} = 0", left);
      case abs:
        return combine("abs({0})", left);
      case sqrt:
        return combine("sqrt(CASE WHEN {0} >= 0 THEN {0} END)", left);
      case exp:
        return combine_unbounded(
            "exp({0})", "CASE WHEN {0} < -{2} THEN 0 WHEN {0} <= {2} THEN exp({0}) END", left);
      case log:
        return apply_logarithm(left);
      case log2:
        return apply_logarithm(left, std::numbers::ln2);
      case log10:
        return apply_logarithm(left, std::numbers::ln10);
      case log1p:
        // The quotient corrects the rounding error of 1 + x.
        return combine(
            "CASE WHEN abs({0}) < 1e-15 THEN {0}\n"
            "      WHEN {0} > -1 THEN ln(1 + {0}) * ({0} / ((1 + {0}) - 1e0)) END",
            left);
      case sin:
        return combine("sin({0})", left);
      case cos:
        return combine("cos({0})", left);
      case floor:
        return apply_rounding("floor", left);
      case ceil:
        return apply_rounding("ceil", left);
      case add:
      case subtract: {
        Operand result = combine(opcode == add ? "({0} + {1})" : "({0} - {1})", left, right);
        result.may_overflow = left.may_overflow || right.may_overflow;
        return result;
      }
      case multiply:
        return combine_unbounded(
            "({0} * {1})",
            "CASE WHEN {0} = 0 OR {1} = 0 THEN {0} * {1}\n"
            "      WHEN abs(ln(abs({0})) + ln(abs({1}))) <= {2} THEN {0} * {1}\n"
            "      WHEN ln(abs({0})) + ln(abs({1})) < 0 THEN 0 END",
            left, right);
      case divide:
        // In SQLite, a boolean may be an integer, and a quotient of integers is truncated.
        return combine_unbounded(
            "(1e0 * {0} / nullif({1}, 0))",
            "CASE WHEN {1} = 0 THEN NULL WHEN {0} = 0 THEN {0} / {1}\n"
            "      WHEN abs(ln(abs({0})) - ln(abs({1}))) <= {2} THEN {0} / {1}\n"
            "      WHEN abs({0}) < abs({1}) THEN 0 END",
            left, right);
      case power:
        if (right.text == make_constant(2).text) {
          left = define_step(std::move(left));
          return apply_opcode(multiply, left, left);
        }
        return combine_unbounded(
            "power({0}, {1})",
            "CASE WHEN {0} = 0 THEN CASE WHEN {1} > 0 THEN 0 WHEN {1} = 0 THEN 1 END\n"
            "      WHEN {0} < 0 AND {1} <> floor({1}) THEN NULL\n"
            "      WHEN abs({0}) = 1 THEN power({0}, {1})\n"
            "      WHEN abs({1}) <= {2} / abs(ln(abs({0}))) THEN power({0}, {1})\n"
            "      WHEN (abs({0}) < 1) = ({1} > 0) THEN 0 END",
            left, right);
      // Unlike `least` and `greatest`, these preserve NULL.
      case minimum:
        return combine("CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN {1} END", left, right);
      case maximum:
        return combine("CASE WHEN {0} >= {1} THEN {0} WHEN {0} < {1} THEN {1} END", left, right);
      case less:
      case less_equal:
      case greater:
      case greater_equal:
        return combine_condition(fmt::format("{{0}} {} {{1}}", formula::get_opcode_name(opcode)),
                                 left, right);
      case equal:
        return combine_condition("{0} = {1}", left, right);
      case not_equal:
        return combine_condition("{0} <> {1}", left, right);
      // Unlike AND and OR, these preserve NULL.
      case logical_and:
        return combine_condition("sign({0}) * sign({1}) <> 0", left, right);
      case logical_or:
        return combine_condition("abs({0}) + abs({1}) > 0", left, right);
    }
    return left;
  }

  ColumnScope scope_;
  const Dialect& dialect_;
  const Expression& expression_;
};

}  // namespace

std::string define_argument(Query& query, const Factor& factor,
                            std::span<const ExportColumn> columns,
                            std::span<const ColumnFeatures> features) {
  return ExpressionWriter(query, factor).define_result(columns, features);
}

}  // namespace gradfit::exporting::sql
