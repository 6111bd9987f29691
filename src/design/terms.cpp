#include "design/terms.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "formula/expression.hpp"
#include "table/tokens.hpp"

namespace gradfit::design {
namespace {

/// Appends the name of the value of `factor` with this `index` to `name`.
void append_value_name(const Factor& factor, std::size_t index, std::span<const Column> columns,
                       std::string& name) {
  name += factor.name;
  if (factor.has_levels()) {
    const std::span<const std::string> levels = get_level_names(factor, columns);
    name += '=';
    if (index < levels.size()) return void(name += levels[index]);
    name += index < columns[factor.argument[0].column].feature_count() ? "(missing)" : "(unseen)";
  } else if (factor.basis.function_count > 1) {
    name += fmt::format("[{}]", index + 1);
  }
}

/// Whether two features could get the same name. It avoids hashing the levels of a plain table.
bool can_names_collide(const DesignInfo& design, std::span<const Column> columns) {
  const auto is_ambiguous = [](const Column& column) {
    return column.name.contains('=') || std::ranges::contains(column.levels, "(missing)");
  };
  const auto is_derived = [&](const Term& term) {
    return !find_plain_column(design, term) &&
           find_sole_factor(design, term, FactorKind::category) == nullptr &&
           find_sole_factor(design, term, FactorKind::missing_indicator) == nullptr;
  };
  return std::ranges::any_of(columns, is_ambiguous) ||
         std::ranges::any_of(design.terms, is_derived);
}

void append_sole_factor(Factor factor, std::span<const Column> columns, DesignInfo& design) {
  design.factors.push_back(std::move(factor));
  append_term({design.factors.size() - 1}, columns, design);
}

}  // namespace

std::vector<std::size_t> get_term_shape(const DesignInfo& design, const Term& term,
                                        std::span<const Column> columns) {
  std::vector<std::size_t> shape;
  shape.reserve(term.factors.size());
  for (const std::size_t index : term.factors) {
    const Factor& factor = design.factors[index];
    shape.push_back(factor.kind == FactorKind::category
                        ? columns[factor.argument[0].column].feature_count() +
                              (term.factors.size() > 1 ? 1 : 0)
                        : std::max({1UZ, factor.labels.size(), factor.basis.function_count}));
  }
  return shape;
}

std::optional<std::size_t> find_plain_column(const DesignInfo& design, const Term& term) {
  const Factor* factor = find_sole_factor(design, term, FactorKind::number);
  return factor != nullptr ? formula::get_sole_column(factor->argument) : std::nullopt;
}

bool is_categorical(const DesignInfo& design, const Term& term) {
  return std::ranges::all_of(term.factors,
                             [&](std::size_t index) { return design.factors[index].has_levels(); });
}

bool is_smooth(const DesignInfo& design, const Term& term) {
  return std::ranges::any_of(term.factors, [&](std::size_t index) {
    return design.factors[index].kind == FactorKind::smooth;
  });
}

FeatureProduct make_feature_product(const DesignInfo& design, const Term& term,
                                    std::span<const Column> columns) {
  FeatureProduct product{term.first_feature, {}};
  for (const auto [index, size] :
       std::views::zip(term.factors, get_term_shape(design, term, columns))) {
    const Factor& factor = design.factors[index];
    product.factors.push_back({index, factor.has_levels() ? size : 0, factor.basis});
  }
  return product;
}

void append_term(std::vector<std::size_t> factors, std::span<const Column> columns,
                 DesignInfo& design) {
  Term term{{}, std::move(factors)};
  if (!design.terms.empty())
    term.first_feature = design.terms.back().first_feature + design.terms.back().feature_count;
  for (const auto [axis, index] : std::views::enumerate(term.factors))
    term.name += (axis > 0 ? ":" : "") + design.factors[index].name;
  double feature_count = 1;
  for (const std::size_t size : get_term_shape(design, term, columns))
    feature_count *= static_cast<double>(size);
  const double total_count = static_cast<double>(term.first_feature) + feature_count;
  if (term.factors.size() > 1 && total_count > max_interaction_feature_count) {
    fail(
        "@formula, at {}: the model would have {:.0f} features, above the limit of {} with "
        "interactions; use fewer levels, or combine the columns into one",
        quote(term.name), total_count, max_interaction_feature_count);
  }
  if (total_count > std::numeric_limits<std::int32_t>::max())
    fail("the model would have over two billion features; exclude some columns");
  term.feature_count = static_cast<std::size_t>(feature_count);
  design.terms.push_back(std::move(term));
}

void append_missing_indicator(std::size_t column_index, std::span<const Column> columns,
                              DesignInfo& design) {
  append_sole_factor({columns[column_index].name + "=(missing)", FactorKind::missing_indicator,
                      formula::make_column_expression(column_index)},
                     columns, design);
}

DesignInfo make_default_design(std::span<const Column> columns) {
  DesignInfo design;
  design.factors.reserve(columns.size());
  design.terms.reserve(columns.size());
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const Column& column = columns[index];
    if (!column.is_used()) continue;
    append_sole_factor(
        {column.name, column.is_quantity() ? FactorKind::number : FactorKind::category,
         formula::make_column_expression(index)},
        columns, design);
    if (column.is_quantity() && column.missing > 0)
      append_missing_indicator(index, columns, design);
  }
  return design;
}

void remove_columns(const std::vector<bool>& is_removed, std::vector<Column>& columns,
                    DesignInfo& design) {
  std::vector<std::size_t> new_indices;
  std::vector<Column> retained;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    new_indices.push_back(retained.size());
    if (!is_removed[index]) retained.push_back(std::move(columns[index]));
  }
  columns = std::move(retained);
  const auto get_new_index = [&](std::size_t index) { return new_indices[index]; };
  for (Factor& factor : design.factors) formula::renumber_columns(factor.argument, get_new_index);
  formula::renumber_columns(design.offset, get_new_index);
}

UsedColumns UsedColumns::from_model(const Model& model) {
  UsedColumns used{model.columns, model.design};
  if (model.columns.empty()) {
    used.columns.reserve(model.features.size());
    for (const std::string& name : model.features) used.columns.push_back({name});
    return used;
  }
  const auto is_unused = [](const Column& column) { return !column.is_used(); };
  remove_columns({std::from_range, model.columns | std::views::transform(is_unused)}, used.columns,
                 used.design);
  return used;
}

std::vector<std::string> make_feature_names(const DesignInfo& design,
                                            std::span<const Column> columns) {
  std::vector<std::string> names;
  if (design.terms.empty()) return names;
  reserve_large(names, design.terms.back().first_feature + design.terms.back().feature_count);
  // A column name is never changed, even if it equals the name of another term's feature.
  table::Dictionary used_names;
  for (const Column& column : columns) used_names.add_name(column.name);
  const bool can_collide = can_names_collide(design, columns);
  for (const Term& term : design.terms) {
    const bool must_check = can_collide && !find_plain_column(design, term);
    for_each_feature(term, get_term_shape(design, term, columns),
                     [&](std::size_t /*feature*/, std::span<const std::size_t> indices) {
                       std::string& name = names.emplace_back();
                       for (std::size_t axis = 0; axis < indices.size(); ++axis) {
                         if (axis > 0) name += ':';
                         append_value_name(design.factors[term.factors[axis]], indices[axis],
                                           columns, name);
                       }
                       while (must_check && !used_names.add_name(name)) name += '\'';
                     });
  }
  return names;
}

}  // namespace gradfit::design
