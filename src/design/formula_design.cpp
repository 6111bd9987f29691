#include "design/formula_design.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "design/factors/learn_factor.hpp"
#include "design/terms.hpp"
#include "formula/expression.hpp"

namespace gradfit::design {
namespace {

/// Assembles a design from the terms of a formula.
class DesignBuilder {
 public:
  DesignBuilder(const formula::Formula& formula, std::span<const ValueSample> samples, Model& model)
      : formula_(formula),
        model_(model),
        design_(model.design),
        needs_indicator_(model.columns.size()) {
    design_.offset = formula.offset;
    check_columns_used(formula.offset);
    check_absorbed_numbers();
    // A boolean has a slope for each of its values, as in R, unless it is only a main effect.
    std::vector splits_booleans(formula.variables.size(), model.options.intercept == false);
    for (const formula::TermSpec& term : formula.terms) {
      for (const std::size_t index : term.variables)
        splits_booleans[index] = splits_booleans[index] || term.variables.size() > 1;
    }
    for (std::size_t index = 0; index < formula.variables.size(); ++index)
      factor_indices_.push_back(
          add_factor(formula.variables[index], samples[index], splits_booleans[index]));
  }

  void add_terms() {
    std::vector<std::pair<std::vector<std::size_t>, bool>> terms;
    std::set<std::vector<std::size_t>> keys;
    const auto try_insert_key = [&](std::vector<std::size_t> factors) {
      std::ranges::sort(factors);
      return !factors.empty() && keys.insert(std::move(factors)).second;
    };
    // In reverse, so that an absorbed term replaces an equal one.
    for (const formula::TermSpec& term : formula_.terms | std::views::reverse) {
      std::vector<std::size_t> factors = list_factors(term);
      if (try_insert_key(factors)) terms.emplace_back(std::move(factors), term.is_absorbed);
    }
    // A smooth factor is centered, so `s(x, by=g)` needs the term `g` for the constant of each
    // curve.
    for (std::size_t index = terms.size(); index-- > 0;) {
      std::vector<std::size_t> factors = terms[index].first;
      std::erase_if(factors, [&](std::size_t factor) {
        return design_.factors[factor].kind == FactorKind::smooth;
      });
      if (try_insert_key(factors))
        terms.emplace(terms.begin() + static_cast<std::ptrdiff_t>(index) + 1, std::move(factors),
                      terms[index].second);
    }
    for (auto& [factors, is_absorbed] : terms | std::views::reverse) {
      const Factor& first = design_.factors[factors[0]];
      if (factors.size() == 1 && first.kind == FactorKind::number &&
          has_smooth_term(first.argument, keys))
        continue;
      append_term(std::move(factors), model_.columns, design_);
      design_.terms.back().is_absorbed = is_absorbed;
      // A fold finds the indicator of an imputed feature directly after it.
      if (const auto column = find_plain_column(design_, design_.terms.back()))
        add_indicator(*column);
    }
    for (std::size_t column = 0; column < needs_indicator_.size(); ++column) add_indicator(column);
  }

 private:
  /// Throws `Error` if a numeric column is a fixed effect and also a bare variable, which could
  /// mean its levels, as `firm` does, or its value, as `year` does.
  void check_absorbed_numbers() const {
    for (const formula::TermSpec& term :
         formula_.terms | std::views::filter(&formula::TermSpec::is_absorbed)) {
      for (const std::size_t index : term.variables) {
        const formula::Variable& absorbed = formula_.variables[index];
        const std::optional<std::size_t> column = formula::get_sole_column(absorbed.argument);
        if (!column || model_.columns[*column].kind != ColumnKind::number ||
            absorbed.transform != formula::Transform::category)
          continue;
        const std::string& name = model_.columns[*column].name;
        const auto is_bare = [&](const formula::Variable& variable) {
          return variable.transform == formula::Transform::none && variable.name == name;
        };
        if (std::ranges::any_of(formula_.variables, is_bare))
          fail(
              "@formula: the numeric column {} is both before and after the |; before it, write "
              "C({}) for its levels, or I({}) for its value",
              quote(name), make_printable(name), make_printable(name));
      }
    }
  }

  void check_columns_used(const Expression& expression) const {
    for (const std::size_t index : formula::list_columns(expression)) {
      if (!model_.columns[index].is_used())
        fail("@formula: the column {} has no value on any training row; drop its terms",
             quote(model_.columns[index].name));
    }
  }

  /// Returns the index of the factor of `variable`, or nothing if its column is excluded.
  std::optional<std::size_t> add_factor(const formula::Variable& variable,
                                        const ValueSample& sample, bool splits_booleans) {
    if (variable.is_implicit && !model_.columns[variable.argument[0].column].is_used()) return {};
    check_columns_used(variable.argument);
    for (const std::size_t index : formula::list_columns(variable.argument))
      needs_indicator_[index] =
          model_.columns[index].is_quantity() && model_.columns[index].missing > 0;
    Factor factor = learn_factor(variable, model_.columns, sample, splits_booleans);
    if (variable.options.reference)  // First, so that the option overrides it.
      model_.options.reference.insert(model_.options.reference.begin(),
                                      factor.name + '=' + *variable.options.reference);
    // `x`, `C(x)` and the `s(x)` of `s(.)` may all turn out to be the column as it is.
    const auto column = formula::get_sole_column(factor.argument);
    if (column && factor.name == model_.columns[*column].name) {
      const auto [entry, is_new] =
          plain_factors_.try_emplace({*column, factor.kind}, design_.factors.size());
      if (!is_new) return entry->second;
    }
    if (factor.kind == FactorKind::smooth) smooth_factors_.push_back(design_.factors.size());
    design_.factors.push_back(std::move(factor));
    return design_.factors.size() - 1;
  }

  /// Returns the distinct factors of `term`, or none if one of its columns is excluded.
  [[nodiscard]] std::vector<std::size_t> list_factors(const formula::TermSpec& term) const {
    std::vector<std::size_t> factors;
    for (const std::size_t variable : term.variables) {
      const std::optional<std::size_t> index = factor_indices_[variable];
      if (!index) return {};
      if (!std::ranges::contains(factors, *index)) factors.push_back(*index);
    }
    return factors;
  }

  /// Whether one of `terms` is a smooth function of `argument`, which includes the linear one.
  [[nodiscard]] bool has_smooth_term(const Expression& argument,
                                     const std::set<std::vector<std::size_t>>& terms) const {
    return std::ranges::any_of(smooth_factors_, [&](std::size_t index) {
      return design_.factors[index].argument == argument && terms.contains({index});
    });
  }

  void add_indicator(std::size_t column) {
    if (needs_indicator_[column]) append_missing_indicator(column, model_.columns, design_);
    needs_indicator_[column] = false;
  }

  const formula::Formula& formula_;
  Model& model_;
  DesignInfo& design_;
  std::vector<bool> needs_indicator_;                       ///< By column.
  std::vector<std::optional<std::size_t>> factor_indices_;  ///< By variable.
  std::map<std::pair<std::size_t, FactorKind>, std::size_t> plain_factors_;
  std::vector<std::size_t> smooth_factors_;
};

}  // namespace

void build_formula_design(const formula::Formula& formula, std::span<const ValueSample> samples,
                          Model& model) {
  DesignBuilder(formula, samples, model).add_terms();
}

}  // namespace gradfit::design
