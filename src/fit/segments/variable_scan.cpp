#include "fit/segments/variable_scan.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <queue>
#include <ranges>
#include <utility>

#include "core/random.hpp"
#include "data/selection.hpp"
#include "formula/expression.hpp"

namespace gradfit::model {
namespace {

using KeyedRowIndex = std::pair<std::uint64_t, std::size_t>;

/// Returns up to `max_count` rows of positive weight with the smallest random keys, in key order.
std::vector<KeyedRowIndex> draw_keyed_rows(const Segment& segment, std::span<const double> weights,
                                           std::size_t max_count) {
  std::priority_queue<KeyedRowIndex> smallest;
  Random random(Random(segment.index).draw_bits());
  for (std::size_t row = 0; row < segment.table.row_count; ++row) {
    const KeyedRowIndex entry{random.draw_bits(), row};
    if ((!weights.empty() && weights[row] == 0) ||
        (smallest.size() == max_count && entry > smallest.top()))
      continue;
    smallest.push(entry);
    if (smallest.size() > max_count) smallest.pop();
  }
  std::vector<KeyedRowIndex> rows(smallest.size());
  for (; !smallest.empty(); smallest.pop()) rows[smallest.size() - 1] = smallest.top();
  return rows;
}

}  // namespace

VariableSample sample_variables(const Segment& segment, std::span<const double> weights,
                                std::span<const Column> columns,
                                std::span<const EffectVariable> variables) {
  constexpr std::size_t max_row_count = 1000;         // The points of a scatter plot.
  constexpr std::size_t min_row_count = 100;          // The marks of a rug.
  constexpr std::size_t max_value_count = 1'000'000;  // 8 MB for each segment.
  const table::Table& table = segment.table;
  VariableSample sample{
      std::clamp(max_value_count / (variables.size() + 1), min_row_count, max_row_count)};
  // In a fit, only the assignment converts numeric labels to class indices.
  const std::span<const double> targets =
      (segment.rows.assignment ? segment.rows.assignment->rows.data : segment.rows.get_data()).y;
  std::map<std::size_t, table::LevelIndex> level_indices;
  formula::Evaluator evaluator;
  for (const auto [key, row] : draw_keyed_rows(segment, weights, sample.max_row_count)) {
    const auto get_operand = [&](std::size_t field) {
      const Column& column = columns[field];
      const double cell = table.get_row(row)[field];
      if (column.kind != ColumnKind::category)
        return std::isnan(table.get_value(cell)) ? column.mean.value_or(0) : table.get_value(cell);
      const table::Token& token = table.get_cell_token(cell);
      table::LevelIndex& levels = level_indices.try_emplace(field, column.levels).first->second;
      return static_cast<double>(
          levels.find(table.get_text(token), token.parsed).value_or(column.levels.size()));
    };
    std::vector<double> values;
    values.reserve(variables.size());
    for (const EffectVariable& variable : variables) {
      const std::optional<std::size_t> field = formula::get_sole_column(variable.expression);
      values.push_back(variable.kind == ColumnKind::category ? NAN
                       : field ? table.get_value(row, *field)
                               : evaluator.evaluate(variable.expression, get_operand));
    }
    sample.rows.push_back({key, targets[row], std::move(values)});
  }
  return sample;
}

VariableSample VariableScan::compute(Segment& segment) const {
  if (segment.extract_targets(parsing).y.empty()) return {};
  return sample_variables(segment, RowView(segment.assign_rows(splitter), {}).data.weights, columns,
                          variables);
}

}  // namespace gradfit::model
