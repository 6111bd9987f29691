#include "design/factors/learn_factor.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/text.hpp"
#include "design/factors/bases.hpp"
#include "design/factors/bins.hpp"
#include "formula/expression.hpp"
#include "table/columns/levels.hpp"

namespace gradfit::design {
namespace {

using formula::Transform;
using formula::Variable;

/// Returns the kind of the column that is the whole argument of `variable`, and otherwise `number`.
ColumnKind get_argument_kind(const Variable& variable, std::span<const Column> columns) {
  const std::optional<std::size_t> index = formula::get_sole_column(variable.argument);
  return index ? columns[*index].kind : ColumnKind::number;
}

/// Returns the value that `text` has in `column`: a level index, a number, a date or a truth value.
double resolve_compared_text(const std::string& text, const Column& column, Opcode comparison) {
  const table::ParsedCell parsed = table::parse_cell(text);
  if (column.is_quantity()) {
    const std::optional<bool> truth = table::parse_yes_no(text);
    if (!truth && (!parsed.is_value() || parsed.is_ambiguous))
      fail("the column {} is a {}, and {} is not clearly one; write a date as 2024-01-31",
           quote(column.name), to_string(column.kind), quote(text));
    return truth ? static_cast<double>(*truth) : parsed.value;
  }
  if (comparison != Opcode::equal && comparison != Opcode::not_equal)
    fail("the levels of {} have no order; compare with == or !=", quote(column.name));
  const std::optional<std::size_t> level = table::LevelIndex(column.levels).find(text, parsed);
  if (!level)
    fail("the column {} has no level {} in the training rows; its levels are {}",
         quote(column.name), quote(text), quote_list(column.levels));
  return static_cast<double>(*level);
}

/// Throws `Error` if `variable` compares a date column with a number, such as 20240131.
void check_date_comparisons(const Variable& variable, std::span<const Column> columns) {
  for (const auto [index, instructions] :
       std::views::enumerate(variable.argument | std::views::adjacent<3>)) {
    const auto [left, right, operation] = instructions;
    const auto [column, constant] = std::ranges::minmax(left, right, {}, &Instruction::opcode);
    if (operation.opcode >= Opcode::less && operation.opcode <= Opcode::not_equal &&
        column.opcode == Opcode::column && constant.opcode == Opcode::constant &&
        columns[column.column].kind == ColumnKind::date &&
        !std::ranges::contains(variable.comparisons, static_cast<std::size_t>(index) + 1,
                               &formula::TextComparison::constant_index))
      fail("the column {} has dates; compare it with one in quotes, such as \"2024-01-31\"",
           quote(columns[column.column].name));
  }
}

void learn_basis(const Variable& variable, const ValueSample& sample, Factor& factor) {
  const formula::TransformOptions& options = variable.options;
  factor.kind = FactorKind::basis;
  switch (variable.transform) {
    case Transform::polynomial:
      factor.basis = make_polynomial_basis(options, sample);
      break;
    case Transform::b_spline:
      factor.basis = make_b_spline_basis(options, sample);
      break;
    case Transform::natural_spline:
    case Transform::cubic_spline:
      factor.basis = make_natural_spline_basis(variable.transform, options, sample);
      break;
    case Transform::smooth:
      if (sample.entries.size() < 3)
        fail("it has only 2 distinct training values; use the column without s()");
      factor.kind = FactorKind::smooth;
      factor.basis = make_smooth_basis(options, sample);
      break;
    default:
      factor.basis = make_scaling_basis(variable.transform, sample);
  }
  // Otherwise a spline lacks its first function, the only one that is not 0 at the lower boundary.
  factor.sums_to_one =
      factor.kind == FactorKind::basis && !factor.basis.knots.empty() && !options.is_centered &&
      std::ranges::fold_left(factor.basis.pieces[0].coefficients[0], 0.0, std::plus()) > 0.5;
  for (const BasisPiece& piece : factor.basis.pieces) {
    if (!std::isnormal(factor.basis.scale) ||
        !std::ranges::all_of(piece.coefficients | std::views::join,
                             [](double value) { return std::isfinite(value); }))
      fail("its values span too many orders of magnitude; take their logarithm");
  }
}

/// Returns the transform that `variable` gets. That of `s(.)` applies only where it suits.
Transform choose_transform(const Variable& variable, const ValueSample& sample) {
  // With fewer, the column is usually a count or a rating, and one knot per value would fit noise.
  constexpr std::size_t min_smooth_value_count = 10;
  return variable.is_implicit && sample.entries.size() < min_smooth_value_count
             ? Transform::none
             : variable.transform;
}

Factor make_factor(const Variable& variable, std::span<const Column> columns,
                   const ValueSample& sample, bool splits_booleans) {
  Factor factor{variable.name, FactorKind::number, variable.argument};
  check_date_comparisons(variable, columns);
  Expression& code = factor.argument;
  for (const auto& [index, text] : variable.comparisons)
    code[index].constant =
        resolve_compared_text(text, columns[code[index - 1].column], code[index + 1].opcode);
  const ColumnKind kind = get_argument_kind(variable, columns);
  const Transform transform = choose_transform(variable, sample);
  if (kind == ColumnKind::category || (transform == Transform::none && code.size() == 1))
    factor.name = columns[code[0].column].name;

  if (kind == ColumnKind::category) {
    factor.kind = FactorKind::category;
  } else if (transform == Transform::none || sample.max_size == 0) {
    const bool is_truth = kind == ColumnKind::boolean || formula::is_logical(code.back().opcode);
    if (is_truth && (splits_booleans || transform == Transform::category)) set_truth_levels(factor);
  } else if (sample.entries.empty()) {
    fail("it has no finite value on the training rows; correct the expression");
  } else if (transform == Transform::category) {
    learn_value_levels(sample, kind, factor);
  } else if (sample.low == sample.high) {
    fail("it is {} on every training row; drop the term", sample.low);
  } else if (transform == Transform::cut) {
    learn_intervals(variable.options, sample, kind, factor);
  } else {
    learn_basis(variable, sample, factor);
  }
  return factor;
}

}  // namespace

SampleRequest make_sample_request(const Variable& variable, std::span<const Column> columns) {
  // Up to this many distinct values, which take 32 MB, knots are exactly those of R and patsy.
  constexpr std::size_t max_exact_size = 1U << 21U;
  // A penalized spline barely depends on its knots, and mgcv also places them by 2,000 values.
  constexpr std::size_t max_smooth_size = 2048;
  if (variable.transform == Transform::none ||
      get_argument_kind(variable, columns) >= ColumnKind::category ||
      (variable.transform == Transform::category &&
       formula::is_logical(variable.argument.back().opcode)))
    return {};
  return {variable.argument,
          variable.transform == Transform::smooth ? max_smooth_size : max_exact_size};
}

std::vector<ValueSample> collect_samples(const table::Table& table, std::span<const double> weights,
                                         std::span<const SampleRequest> requests,
                                         ThreadPool& thread_pool) {
  std::vector<ValueSample> samples(requests.size());
  thread_pool.for_each(requests.size(), [&](std::size_t index) {
    const auto& [argument, max_size] = requests[index];
    if (max_size == 0) return;
    std::vector<double> values;
    reserve_large(values, table.row_count);
    formula::Evaluator evaluator;
    for (std::size_t row = 0; row < table.row_count; ++row) {
      if (weights.empty() || weights[row] > 0)
        values.push_back(evaluator.evaluate(
            argument, [&](std::size_t field) { return table.get_value(row, field); }));
    }
    samples[index].max_size = max_size;
    samples[index].add_values(values);
  });
  return samples;
}

Factor learn_factor(const Variable& variable, std::span<const Column> columns,
                    const ValueSample& sample, bool splits_booleans) {
  try {
    return make_factor(variable, columns, sample, splits_booleans);
  } catch (const Error& error) {
    fail("@formula, at {}: {}", quote(variable.name), error.get_diagnostic());
  }
}

}  // namespace gradfit::design
