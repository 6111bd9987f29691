#include "export/export_model.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "data/scoring.hpp"
#include "design/categories.hpp"
#include "export/centering.hpp"
#include "formula/expression.hpp"
#include "loss/loss.hpp"
#include "table/values/missing_option.hpp"
#include "table/values/numbers.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::exporting {
namespace {

/// Adds the coefficients of `term` to the effects of `export_column`, from `first_index` on.
void add_column_effects(const Term& term, std::span<const Equation> equations,
                        std::size_t first_index, ExportColumn& export_column) {
  const Column& column = export_column.column;
  const LevelRange features{term.first_feature, term.feature_count};
  for (auto [effects, equation] : std::views::zip(export_column.effects, equations)) {
    for (std::size_t index = 0; index < features.count; ++index)
      effects[first_index + index] += equation.coefficients[features.first + index];
    if (column.is_quantity()) continue;
    const double mean_effect = compute_mean_effect(equation, features, column.level_weights);
    for (double& effect : effects | std::views::drop(features.count)) effect += mean_effect;
  }
}

/// Converts each term of `export_model.design`. `columns` are those of `export_model`.
void add_design_terms(std::span<const Column> columns, std::span<const Equation> equations,
                      ExportModel& export_model) {
  const DesignInfo& design = export_model.design;
  for (const Term& term : design.terms) {
    const Expression& argument = design.factors[term.factors[0]].argument;
    if (design::find_sole_factor(design, term, FactorKind::missing_indicator) != nullptr) {
      add_column_effects(term, equations, 1, export_model.columns[argument[0].column]);
    } else if (design::find_plain_column(design, term) ||
               design::find_sole_factor(design, term, FactorKind::category) != nullptr) {
      export_model.columns[argument[0].column].has_main_effect = true;
      add_column_effects(term, equations, 0, export_model.columns[argument[0].column]);
    } else {
      export_model.products.add_term(design, term, columns, equations);
      for (const std::size_t index : term.factors) {
        if (const Factor& factor = design.factors[index]; factor.kind == FactorKind::category)
          export_model.columns[factor.argument[0].column].is_table_axis = true;
      }
    }
  }
}

/// Adds the offset of a formula as a product term with the coefficient 1.
void add_formula_offset(ExportModel& export_model) {
  DesignInfo& design = export_model.design;
  if (design.offset.empty()) return;
  const std::size_t equation_count = export_model.intercepts.size();
  export_model.products.terms.push_back({.name = "offset",
                                         .numbers = {design.factors.size()},
                                         .output_count = equation_count,
                                         .coefficients = std::vector(equation_count, 1.0)});
  design.factors.push_back({"offset", FactorKind::number, design.offset});
  for (const std::size_t index : formula::list_columns(design.offset))
    export_model.columns[index].is_required = true;
}

/// Throws `Error` if `factor` computes with a category other than by a comparison with a level. No
/// formula does, but an edited model file may.
void check_level_comparisons(const Factor& factor, std::span<const Column> columns) {
  if (factor.kind == FactorKind::category) return;
  for (std::span code = factor.argument; !code.empty(); code = code.subspan(1)) {
    if (code[0].opcode != Opcode::column || columns[code[0].column].is_quantity()) continue;
    const Column& column = columns[code[0].column];
    if (code.size() < 3 || code[1].opcode != Opcode::constant ||
        (code[2].opcode != Opcode::equal && code[2].opcode != Opcode::not_equal) ||
        code[1].constant != std::floor(std::abs(code[1].constant)) ||
        code[1].constant >= static_cast<double>(column.levels.size()))
      fail("{} uses the category {} as a number; fit the model again", quote(factor.name),
           quote(column.name));
  }
}

/// Returns a numeric `Column` for the offset or exposure column `name`.
Column make_offset_column(const Model& model, const std::string& name) {
  Column column{name};
  const auto found = model.offset_format_examples.find(name);
  if (found != model.offset_format_examples.end()) column.format_examples = found->second;
  for (const std::string& example : column.format_examples) {
    if (const auto unit = table::parse_cell(example).unit; unit != 0)
      column.unit = table::get_unit_name(unit);
  }
  return column;
}

/// Throws `Error` if a string that the export may contain has a NUL character.
void check_no_nul_characters(const Model& model) {
  std::vector<std::string> other_texts = model.options.missing;
  other_texts.insert(other_texts.end(),
                     {model.options.offset.value_or(""), model.options.exposure.value_or("")});
  for (const auto& [name, examples] : model.offset_format_examples)
    other_texts.append_range(examples);
  for (const Column& column : model.columns) {
    other_texts.push_back(column.unit);
    other_texts.append_range(column.format_examples);
    for (const LevelAlias& alias : column.aliases) other_texts.push_back(alias.text);
  }
  for (const auto* texts : {&model.features, &model.labels, &std::as_const(other_texts)}) {
    for (const std::string& text : *texts) {
      if (text.contains('\0'))
        fail(
            "{} contains a NUL character, which is not allowed in source code; rename it and fit "
            "again",
            quote(text));
    }
  }
}

/// Sets the cell format and the lookup tables of each of `export_columns`.
void add_parsing_rules(const Model& model, std::span<ExportColumn> export_columns) {
  const char decimal = model.number_style.value_or(NumberStyle()).decimal;
  // `names[i]` is the name of `export_columns[i]`. The unused columns follow, because
  // `Options::missing` may name them too.
  std::vector<std::string> names;
  for (const ExportColumn& export_column : export_columns)
    names.push_back(export_column.column.name);
  for (const Column& column : model.columns) {
    if (!column.is_used()) names.push_back(column.name);
  }
  const table::ColumnMissingValues missing_values(model.options.missing, names, decimal);
  for (auto [index, export_column] : std::views::enumerate(export_columns)) {
    const Column& column = export_column.column;
    export_column.format = infer_cell_format(column, decimal);
    export_column.missing =
        build_missing_lookup(column, missing_values.get_values(index), model.options.missing);
    if (!column.is_quantity()) export_column.levels = build_level_lookup(column);
  }
}

}  // namespace

ExportModel::ExportModel(const Model& model)
    : inverse_link(loss::visit_link(loss::get_link(get_loss_spec(model.options)),
                                    [](auto link) { return link.inverse_expression; })),
      has_probabilities(loss::get_traits(model.options).has_probabilities) {
  check_no_nul_characters(model);
  const std::span<const Equation> equations = model.equations();
  design::UsedColumns used = design::UsedColumns::from_model(model);
  design =
      model.columns.empty() ? design::make_default_design(used.columns) : std::move(used.design);
  for (const Factor& factor : design.factors) check_level_comparisons(factor, used.columns);
  for (const Column& column : used.columns) {
    const std::vector<double> zeros(column.levels.size() + 2);
    columns.push_back({.column = column,
                       .effects = std::vector(equations.size(), zeros),
                       .has_main_effect = false});
  }
  add_design_terms(used.columns, equations, *this);
  center_terms(equations, *this);
  add_formula_offset(*this);
  if (model.options.offset)
    columns.push_back({make_offset_column(model, *model.options.offset), false, 0, {{1, 0}}});
  if (model.options.exposure)
    columns.push_back({make_offset_column(model, *model.options.exposure), true, 0, {{1, 0}}});
  add_parsing_rules(model, columns);
}

}  // namespace gradfit::exporting
