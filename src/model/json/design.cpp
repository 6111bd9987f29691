#include "model/json/design.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <utility>

#include "design/terms.hpp"
#include "formula/expression.hpp"
#include "formula/formula.hpp"
#include "model/json/values.hpp"

namespace gradfit::model {
namespace {

/// In the order of the enumerators.
constexpr auto factor_kind_names = std::to_array<std::string_view>(
    {"number", "missing_indicator", "category", "bins", "basis", "smooth"});

nlohmann::ordered_json write_expression(const Expression& expression) {
  nlohmann::ordered_json json;
  for (const auto [opcode, column, constant] : expression) {
    if (opcode == Opcode::column) {
      json.emplace_back()["column"] = column;
    } else {
      opcode == Opcode::constant ? json.push_back(constant)
                                 : json.push_back(formula::get_opcode_name(opcode));
    }
  }
  return json;
}

nlohmann::ordered_json write_factor(const Factor& factor) {
  nlohmann::ordered_json json{{"name", factor.name},
                              {"kind", factor_kind_names.at(std::to_underlying(factor.kind))},
                              {"argument", write_expression(factor.argument)}};
  if (factor.kind == FactorKind::bins) {
    json["breaks"] = factor.breaks;
    json["right_closed"] = factor.is_right_closed;
    json["labels"] = factor.labels;
  }
  if (factor.basis.function_count == 0) return json;
  json["functions"] = factor.basis.function_count;
  json["sums_to_one"] = factor.sums_to_one;
  json["scale"] = factor.basis.scale;
  json["knots"] = factor.basis.knots;
  for (const auto& [origin, first_function, coefficients] : factor.basis.pieces)
    json["pieces"].push_back(
        {{"origin", origin}, {"first", first_function}, {"coefficients", coefficients}});
  return json;
}

Expression read_expression(const nlohmann::json& json, std::span<const Column> columns) {
  Expression expression;
  std::size_t stack_size = 0;
  check_condition(json.is_array() && json.size() <= formula::max_instruction_count,
                  "an expression is not a short list");
  for (const nlohmann::json& entry : json) {
    Instruction& instruction = expression.emplace_back();
    if (entry.is_object()) {
      instruction = {Opcode::column, read_count(entry.at("column"))};
      check_condition(instruction.column < columns.size() && columns[instruction.column].is_used(),
                      "an expression has an unknown column");
    } else if (entry.is_string()) {
      const std::optional<Opcode> opcode = formula::find_opcode(entry.get<std::string>());
      check_condition(opcode && formula::count_operands(*opcode) <= stack_size,
                      "an expression has an unknown operation, or lacks an operand");
      instruction.opcode = opcode.value_or(Opcode::constant);
    } else {
      entry.get_to(instruction.constant);
    }
    stack_size = stack_size + 1 - formula::count_operands(instruction.opcode);
  }
  check_condition(stack_size == 1 && !formula::list_columns(expression).empty(),
                  "an expression does not give one value from the columns");
  return expression;
}

std::vector<double> read_ascending_numbers(const nlohmann::json& json) {
  auto values = json.get<std::vector<double>>();
  check_condition(std::ranges::adjacent_find(values, std::greater_equal()) == values.end(),
                  "knots or breaks are not ascending");
  return values;
}

Basis read_basis(const nlohmann::json& json) {
  Basis basis{read_count(json.at("functions")), json.at("scale").get<double>(),
              read_ascending_numbers(json.at("knots"))};
  for (const nlohmann::json& entry : json.at("pieces")) {
    BasisPiece& piece =
        basis.pieces.emplace_back(entry.at("origin").get<double>(), read_count(entry.at("first")));
    entry.at("coefficients").get_to(piece.coefficients);
    check_condition(
        !piece.coefficients.empty() && piece.coefficients.size() <= formula::max_degree + 1,
        "a piece of a basis has an invalid degree");
    const std::size_t width = get_basis_width(basis);
    check_condition(width > 0 && piece.first_function + width <= basis.function_count &&
                        std::ranges::all_of(piece.coefficients,
                                            [&](const auto& row) { return row.size() == width; }),
                    "a piece of a basis does not match its functions");
  }
  check_condition(std::isnormal(basis.scale) && basis.pieces.size() == basis.knots.size() + 1,
                  "a basis does not match its knots");
  return basis;
}

Factor read_factor(const nlohmann::json& json, std::span<const Column> columns) {
  const auto* kind_name = std::ranges::find(factor_kind_names, json.at("kind").get<std::string>());
  check_condition(kind_name != factor_kind_names.end(), "the kind of a factor is not known");
  Factor factor{json.at("name").get<std::string>(),
                static_cast<FactorKind>(kind_name - factor_kind_names.begin()),
                read_expression(json.at("argument"), columns)};
  const std::optional<std::size_t> column = formula::get_sole_column(factor.argument);
  check_condition(
      (column && !columns[*column].is_quantity()) == (factor.kind == FactorKind::category) &&
          (column || factor.kind != FactorKind::missing_indicator),
      "a factor does not match the kind of its column");
  if (factor.kind == FactorKind::bins) {
    factor.breaks = read_ascending_numbers(json.at("breaks"));
    json.at("right_closed").get_to(factor.is_right_closed);
    json.at("labels").get_to(factor.labels);
    check_condition(factor.labels.size() == factor.breaks.size() + 1,
                    "the bins do not match their labels");
  } else if (factor.kind >= FactorKind::basis) {
    factor.basis = read_basis(json);
    json.at("sums_to_one").get_to(factor.sums_to_one);
  }
  return factor;
}

}  // namespace

void append_design(const DesignInfo& design, std::string& text) {
  text += ",\n  \"design\": {\n    \"factors\": [";
  for (const auto [index, factor] : std::views::enumerate(design.factors))
    text += (index == 0 ? "\n      " : ",\n      ") + write_factor(factor).dump();
  text += "\n    ],\n    \"terms\": [";
  for (const auto [index, term] : std::views::enumerate(design.terms)) {
    nlohmann::ordered_json json{{"name", term.name}, {"factors", term.factors}};
    if (term.is_absorbed) json["absorbed"] = true;
    text += (index == 0 ? "\n      " : ",\n      ") + json.dump();
  }
  text += "\n    ]";
  if (!design.offset.empty())
    text += ",\n    \"offset\": " + write_expression(design.offset).dump();
  text += "\n  }";
}

DesignInfo read_design(const nlohmann::json& json, std::span<const Column> columns) {
  DesignInfo design;
  for (const nlohmann::json& entry : json.at("factors"))
    design.factors.push_back(read_factor(entry, columns));
  for (const nlohmann::json& entry : json.at("terms")) {
    std::vector<std::size_t> factors;
    for (const nlohmann::json& element : entry.at("factors")) {
      const std::size_t index = read_count(element);
      check_condition(index < design.factors.size() && !std::ranges::contains(factors, index) &&
                          factors.size() < formula::max_factor_count &&
                          (design.factors[index].kind != FactorKind::missing_indicator ||
                           entry.at("factors").size() == 1),
                      "a term has an invalid factor");
      factors.push_back(index);
    }
    check_condition(!factors.empty(), "a term has no factors");
    design::append_term(std::move(factors), columns, design);
    design.terms.back().is_absorbed = entry.value("absorbed", false);
  }
  if (json.contains("offset")) design.offset = read_expression(json.at("offset"), columns);
  for (const std::size_t column : formula::list_columns(design.offset))
    check_condition(columns[column].is_quantity(), "the offset has a category");
  return design;
}

}  // namespace gradfit::model
