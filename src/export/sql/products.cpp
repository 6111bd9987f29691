#include "export/sql/products.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "export/literals.hpp"
#include "export/sql/expressions.hpp"
#include "formula/expression.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Returns the element of `results` for the interval that contains `value`, or NULL for NULL.
std::string format_interval_case(const std::string& value, Intervals intervals,
                                 std::span<const std::string> results, std::size_t depth = 0) {
  if (results.size() == 1) return results[0];
  // A CASE tests its branches in turn, so more than this many form a search tree.
  constexpr std::size_t max_width = 16;
  const std::size_t group_size = (results.size() + max_width - 1) / max_width;
  std::string text = "CASE";
  for (std::size_t first = 0; first < results.size(); first += group_size) {
    const std::size_t count = std::min(group_size, results.size() - first);
    const bool is_last = first + count == results.size();
    const std::string_view comparison = is_last ? (intervals.is_right_closed ? ">" : ">=")
                                                : (intervals.is_right_closed ? "<=" : "<");
    const Intervals group{intervals.boundaries.subspan(first, count - 1),
                          intervals.is_right_closed};
    text += fmt::format(
        "{}WHEN {} {} {} THEN {}", format_branch_start(depth), value, comparison,
        format_double_literal(intervals.boundaries[is_last ? first - 1 : first + count - 1]),
        format_interval_case(value, group, results.subspan(first, count), depth + 1));
  }
  return text + " END";
}

/// Returns the least power of ten, from 0, that is at least the magnitude of each coefficient.
int compute_max_exponent(const ProductTerm& term) {
  double magnitude = 1;
  for (const double value : term.coefficients) magnitude = std::max(magnitude, std::abs(value));
  return static_cast<int>(std::ceil(std::log10(magnitude)));
}

/// Returns the entry that more than half of the entries of `term` equal, or an empty span.
std::span<const double> find_majority_entry(const ProductTerm& term) {
  // The majority vote algorithm of Boyer and Moore.
  const auto entries = std::views::iota(0UZ, term.count_entries()) |
                       std::views::transform([&](std::size_t k) { return term.get_entry(k); });
  std::span<const double> candidate;
  const auto is_candidate = [&](std::span<const double> entry) {
    return std::ranges::equal(entry, candidate);
  };
  std::ptrdiff_t vote_count = 0;
  for (const std::span<const double> entry : entries) {
    if (vote_count == 0) candidate = entry;
    vote_count += is_candidate(entry) ? 1 : -1;
  }
  if (2 * std::ranges::count_if(entries, is_candidate) > std::ssize(entries)) return candidate;
  return {};
}

}  // namespace

ProductWriter::ProductWriter(Query& query, const ExportModel& export_model,
                             const std::vector<ColumnFeatures>& features)
    : query_(query),
      dialect_(query.get_dialect()),
      export_model_(export_model),
      features_(features),
      factors_(export_model.design.factors.size()),
      functions_(export_model.products.basis_functions.size()) {
  for (const ProductTerm& term : export_model.products.terms) {
    restrict_ranges(term);
    std::size_t& last_column = last_columns_.emplace_back();
    for (const std::size_t index : export_model.products.list_factors(term)) {
      const Expression& argument = export_model.design.factors[index].argument;
      last_column = std::max(last_column, std::ranges::max(formula::list_columns(argument)));
    }
  }
}

void ProductWriter::restrict_ranges(const ProductTerm& term) {
  // A product above 1e-240 does not underflow with a coefficient as small as 1e-80.
  constexpr int min_product_exponent = -240;
  // A variable below 1e-20 is negligible, so only such a variable is ever replaced with 0.
  constexpr int max_negligible_exponent = -20;
  std::size_t degree = term.numbers.size() + term.power_count - 1;
  int exponent = compute_max_exponent(term);
  for (const std::size_t index : term.functions) {
    const ProductTerm& function = export_model_.products.basis_functions[index];
    degree += function.power_count - 1;
    exponent += compute_max_exponent(function);
  }
  if (degree == 0) return;
  const int low = std::min((min_product_exponent - exponent) / static_cast<int>(degree),
                           max_negligible_exponent);
  const int high = (ExponentRange().high - exponent) / static_cast<int>(degree);
  for (const std::size_t index : export_model_.products.list_factors(term)) {
    ExponentRange& range = factors_[index].range;
    range = {std::max(range.low, low), std::min(range.high, high)};
  }
}

void ProductWriter::define_factors(std::size_t first_column) {
  const ProductTerms& products = export_model_.products;
  selected_terms_.clear();
  for (const auto& [term, last_column] : std::views::zip(products.terms, last_columns_)) {
    if (last_column < first_column || last_column >= features_.size()) continue;
    selected_terms_.push_back(&term);
    for (const std::size_t index : products.list_factors(term)) define_factor(index);
    for (const std::size_t index : term.functions) {
      const ProductTerm& function = products.basis_functions[index];
      if (functions_[index].empty())
        functions_[index] = query_.define_value(function.name, "", format_cases(function, 0));
    }
  }
}

void ProductWriter::define_factor(std::size_t index) {
  const Factor& factor = export_model_.design.factors[index];
  FactorValues& values = factors_[index];
  if (!values.argument.empty()) return;
  values.argument = factor.kind == FactorKind::category
                        ? features_[factor.argument[0].column].value
                        : define_argument(query_, factor, export_model_.columns, features_);
  if (factor.has_levels()) return;

  const ColumnScope scope{query_, dialect_, factor.name};
  const double scale = factor.basis.scale;
  std::string value = values.argument;
  if (factor.kind != FactorKind::number) {
    std::vector<std::string> origins;
    origins.reserve(factor.basis.pieces.size());
    for (const BasisPiece& piece : factor.basis.pieces)
      origins.push_back(dialect_.double_literal(format_double_literal(piece.origin)));
    value = scope.define_value("distance", "{} - {}", value,
                               format_interval_case(value, get_intervals(factor), origins));
  }
  const auto format_bound = [&](int exponent) {
    const int limit = ExponentRange().high;
    const int scale_exponent = static_cast<int>(std::round(std::log10(std::abs(scale))));
    return fmt::format("1e{}", std::clamp(exponent + scale_exponent, -limit, limit));
  };
  std::string text = "CASE";
  if (dialect_.has_range_errors)
    text += fmt::format(" WHEN abs({}) < {} THEN 0", value, format_bound(values.range.low));
  text += fmt::format(" WHEN abs({0}) <= {1} THEN {0}", value, format_bound(values.range.high));
  if (scale != 1) text += " / " + format_double_literal(scale);
  values.variable =
      scope.define_value(factor.kind == FactorKind::number ? "bounded" : "t", text + " END");
}

const std::string& ProductWriter::define_index(std::size_t index) {
  const Factor& factor = export_model_.design.factors[index];
  FactorValues& values = factors_[index];
  if (!values.index.empty()) return values.index;
  const std::size_t column_index = factor.argument[0].column;
  const bool is_category = factor.kind == FactorKind::category;
  if (is_category && !features_[column_index].level_index.empty())
    return features_[column_index].level_index;
  const Column& column = export_model_.columns[column_index].column;
  const Intervals intervals = get_intervals(factor);
  std::vector<std::string> results(is_category ? column.levels.size() + 2
                                               : intervals.boundaries.size() + 1);
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = std::to_string(k);
  return values.index = query_.define_value(
             factor.name, " (index)",
             is_category ? format_level_case(dialect_, column, values.argument, results)
                         : format_interval_case(values.argument, intervals, results));
}

std::string ProductWriter::format_polynomial(const ProductTerm& term,
                                             std::span<const std::string> coefficients) const {
  std::string text = coefficients.back();
  for (std::size_t power = coefficients.size() - 1; power-- > 0;) {
    text = fmt::format("({} + {} * {})", coefficients[power], factors_[term.axes.back()].variable,
                       text);
  }
  return text;
}

std::string ProductWriter::format_cases(const ProductTerm& term, std::size_t output,
                                        std::size_t axis, std::size_t entry) const {
  std::vector<std::string> results;
  if (axis == term.axes.size()) {
    std::vector coefficients(std::from_range, term.get_entry(entry) | std::views::drop(output) |
                                                  std::views::stride(term.output_count));
    // The linear term stays, so that NULL propagates.
    while (coefficients.size() > 2 && coefficients.back() == 0) coefficients.pop_back();
    results.assign_range(coefficients | std::views::transform(format_double_literal));
    results.back() = dialect_.double_literal(results.back());
    return format_polynomial(term, results);
  }
  for (std::size_t index = 0; index < term.shape[axis]; ++index)
    results.push_back(format_cases(term, output, axis + 1, entry * term.shape[axis] + index));
  const Factor& factor = export_model_.design.factors[term.axes[axis]];
  const std::string& argument = factors_[term.axes[axis]].argument;
  if (factor.kind != FactorKind::category)
    return format_interval_case(argument, get_intervals(factor), results, axis);
  return format_level_case(dialect_, export_model_.columns[factor.argument[0].column].column,
                           argument, results, axis);
}

std::vector<std::string> ProductWriter::join_entries(const ProductTerm& term) {
  std::vector<std::string> key_terms;
  std::size_t stride = term.count_entries();
  for (const auto [index, size] : std::views::zip(term.axes, term.shape)) {
    stride /= size;
    key_terms.push_back(fmt::format("{} * {}", stride, define_index(index)));
  }
  const std::string key =
      query_.define_value(term.name, " (key)", fmt::format("{}", fmt::join(key_terms, " + ")));

  // Most combinations of two large categories have no training rows, and share one entry.
  const std::span<const double> default_entry = find_majority_entry(term);
  std::vector<std::string> rows;
  for (std::size_t index = 0; index < term.count_entries(); ++index) {
    const std::span<const double> entry = term.get_entry(index);
    if (index > 0 && std::ranges::equal(entry, default_entry)) continue;
    std::string& row = rows.emplace_back(std::to_string(index));
    for (const double value : entry) {
      // The first row determines the type.
      const std::string literal = format_double_literal(value);
      row += ", " + (index == 0 ? dialect_.double_literal(literal) : literal);
    }
  }
  std::vector<std::string> suffixes(term.get_entry_size() + 1, " (coefficient)");
  suffixes[0] = " (entry)";
  std::vector<std::string> values =
      query_.join_table(query_.define_table(term.name, suffixes, rows, true), key);
  values.erase(values.begin());
  for (auto [value, default_value] : std::views::zip(values, default_entry)) {
    value = fmt::format("coalesce({}, CASE WHEN {} IS NOT NULL THEN {} END)", value, key,
                        dialect_.double_literal(format_double_literal(default_value)));
  }
  std::vector<std::string> results;
  for (std::size_t output = 0; output < term.output_count; ++output) {
    const std::vector coefficients(
        std::from_range, values | std::views::drop(output) | std::views::stride(term.output_count));
    results.push_back(format_polynomial(term, coefficients));
  }
  return results;
}

void ProductWriter::add_terms(MarginTerms& terms) {
  // With more coefficients for one equation, planning the CASE takes longer than a join.
  constexpr std::size_t max_inline_count = 1000;
  for (const ProductTerm* term : selected_terms_) {
    const bool has_large_category = std::ranges::any_of(term->axes, [&](std::size_t index) {
      const Factor& factor = export_model_.design.factors[index];
      return factor.kind == FactorKind::category &&
             !features_[factor.argument[0].column].level_index.empty();
    });
    std::vector<std::string> results;
    if (has_large_category || term->count_entries() * term->power_count > max_inline_count)
      results = join_entries(*term);
    while (results.size() < terms.size()) results.push_back(format_cases(*term, results.size()));
    for (auto [equation_terms, result] : std::views::zip(terms, results)) {
      for (const std::size_t index : term->numbers) result += " * " + factors_[index].variable;
      for (const std::size_t index : term->functions) result += " * " + functions_[index];
      equation_terms.push_back(std::move(result));
    }
  }
}

}  // namespace gradfit::exporting::sql
