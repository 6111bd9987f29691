#include "design/encoder_stats.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/rows.hpp"
#include "reduction/column_scaling.hpp"
#include "table/columns/type_inference.hpp"

namespace gradfit::design {

using namespace table;

namespace {

/// Per field, the weighted sum, total weight and range of the non-missing values.
struct WeightedSums {
  explicit WeightedSums(std::size_t field_count)
      : sum(field_count),
        total_weight(field_count),
        low(field_count, HUGE_VAL),
        high(field_count, -HUGE_VAL) {}

  /// Adds the values of `field` in `rows`. `weights` may be empty.
  void add_field(const Table& table, std::size_t field, RowRange rows,
                 std::span<const double> weights, double scale) {
    double field_sum = sum[field];
    double field_weight = total_weight[field];
    double min = low[field];
    double max = high[field];
    const std::size_t stride = table.fields.size();
    const double* cell = table.get_row(rows.first) + field;
    for (std::size_t row = rows.first; row < rows.last; ++row, cell += stride) {
      const double weight = weights.empty() ? scale : weights[row] * scale;
      const double value = table.get_value(*cell);
      if (std::isnan(value) || (!weights.empty() && weights[row] == 0)) continue;
      field_sum += weight * value;
      field_weight += weight;
      min = std::min(min, value);
      max = std::max(max, value);
    }
    sum[field] = field_sum;
    total_weight[field] = field_weight;
    low[field] = min;
    high[field] = max;
  }

  void merge(const WeightedSums& other) {
    for (std::size_t j = 0; j < sum.size(); ++j) {
      sum[j] += other.sum[j];
      total_weight[j] += other.total_weight[j];
      low[j] = std::min(low[j], other.low[j]);
      high[j] = std::max(high[j], other.high[j]);
    }
  }

  std::vector<double> sum;
  std::vector<double> total_weight;
  std::vector<double> low;
  std::vector<double> high;
};

/// Subtracts the feature cells of rows with weight 0 from the token counts.
void subtract_zero_weight_rows(Table& table, std::span<const double> weights) {
  for (std::size_t row = 0; row < weights.size(); ++row) {
    for (std::size_t field = 0; field < table.feature_field_count && weights[row] == 0; ++field) {
      const double cell = table.get_row(row)[field];
      if (is_token(cell)) table.decrement_cell_count(table.get_cell_token(cell));
    }
  }
}

/// Sets `level_weights` and `missing_weight` of `column`. `weights` may be empty.
void compute_level_weights(const Table& table, std::size_t field, std::span<const double> weights,
                           EncoderStats::FieldStats& column) {
  const std::vector<Token>& levels = column.levels.tokens;
  if (weights.empty() || !table.weight) {
    column.level_weights.assign_range(levels | std::views::transform(&Token::cell_count));
    column.missing_weight = static_cast<double>(column.missing_count);
    return;
  }
  column.level_weights.resize(levels.size());
  for (std::size_t row = 0; row < table.row_count && (!levels.empty() || column.missing_count > 0);
       ++row) {
    const Token& token = table.get_cell_token(table.get_row(row)[field]);
    if (token.parsed.type == CellType::missing) {
      column.missing_weight += weights[row];
    } else if (const auto level =
                   column.levels.find_name(strip_point_zero(table.get_text(token)))) {
      column.level_weights[*level] += weights[row];
    }
  }
}

/// Sets the levels, aliases and level weights of `column`. Returns the row count of the least
/// frequent level, or `SIZE_MAX` if the column is excluded.
std::size_t set_column_levels(const Schema& schema, std::size_t field, const EncoderStats& stats,
                              Column& column) {
  const EncoderStats::FieldStats& field_stats = stats.columns[field];
  Levels levels =
      find_levels(schema, field, field_stats.levels, schema.fields[field].can_be_excluded());
  if (levels.names.empty()) {
    column.kind = column.missing == stats.row_count ? ColumnKind::empty : ColumnKind::text;
    return SIZE_MAX;
  }
  column.levels = std::move(levels.names);
  add_note(levels.note, column);

  column.level_weights.resize(column.levels.size());
  LevelIndex level_index(column.levels);
  for (const auto& [token, weight] :
       std::views::zip(field_stats.levels.tokens, field_stats.level_weights)) {
    const std::string_view text = field_stats.levels.get_text(token);
    const std::size_t level = level_index.find(text, {}).value();
    column.level_weights[level] += weight;
    if (text != column.levels[level]) column.aliases.push_back({std::string(text), level});
  }
  std::ranges::sort(column.aliases, {}, &LevelAlias::text);
  if (column.missing > 0) {
    column.level_weights.push_back(field_stats.missing_weight);
    levels.cell_counts.push_back(column.missing);
  }
  return std::ranges::min(levels.cell_counts);
}

MeanAndRange merge_means(const MeanAndRange& first, const MeanAndRange& second) {
  if (!(second.weight > 0)) return first;
  if (!(first.weight > 0)) return second;
  const double weight = first.weight + second.weight;
  return {std::lerp(first.mean, second.mean, second.weight / weight),
          std::min(first.low, second.low), std::max(first.high, second.high), weight};
}

}  // namespace

std::vector<MeanAndRange> compute_means_and_ranges(const Table& table,
                                                   std::span<const Column> columns,
                                                   std::span<const double> weights,
                                                   ThreadPool& thread_pool) {
  constexpr double cycles_per_cell = 4;
  const std::size_t field_count = table.feature_field_count;
  // A short loop per field keeps the rows in L1, and lets the processor overlap the fields' sums.
  constexpr std::size_t tile_row_count = 16;
  const double total_weight = weights.empty() ? static_cast<double>(table.row_count)
                                              : std::reduce(weights.begin(), weights.end());
  // Scale the weights so that a sum of the largest doubles cannot overflow.
  const double scale = compute_power_of_two_scale(total_weight) / 4;
  const RowPartition chunks(table.row_count,
                            cycles_per_cell * static_cast<double>(table.row_count * field_count),
                            cycles_per_cell * static_cast<double>(field_count));
  const WeightedSums sums =
      thread_pool.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
        WeightedSums chunk_sums(field_count);
        const RowRange rows = chunks[chunk];
        for (std::size_t first = rows.first; first < rows.last; first += tile_row_count) {
          const RowRange tile{first, std::min(rows.last, first + tile_row_count)};
          for (std::size_t field = 0; field < field_count; ++field) {
            if (columns[field].is_quantity())
              chunk_sums.add_field(table, field, tile, weights, scale);
          }
        }
        return chunk_sums;
      });
  std::vector<MeanAndRange> results;
  for (std::size_t j = 0; j < field_count; ++j) {
    // Clamp the mean to the range. Otherwise rounding could make an imputed constant column
    // non-constant.
    const double mean = sums.sum[j] / sums.total_weight[j];
    results.push_back({std::min(sums.high[j], std::max(sums.low[j], mean)), sums.low[j],
                       sums.high[j], sums.total_weight[j] / scale});
  }
  return results;
}

void EncoderStats::merge(const EncoderStats& other) {
  if (other.columns.empty()) return;
  if (columns.empty()) return void(*this = other);
  row_count += other.row_count;
  for (const auto& [field, formats] : other.offset_formats) offset_formats[field].merge(formats);
  for (auto [stats, other_stats] : std::views::zip(columns, other.columns)) {
    stats.missing_count += other_stats.missing_count;
    stats.missing_weight += other_stats.missing_weight;
    stats.formats.merge(other_stats.formats);
    merge_levels(stats.levels, other_stats.levels);
    stats.level_weights.resize(stats.levels.tokens.size());
    for (const auto& [token, weight] :
         std::views::zip(other_stats.levels.tokens, other_stats.level_weights)) {
      if (const auto level = stats.levels.find_name(other_stats.levels.get_text(token)))
        stats.level_weights[*level] += weight;
    }
    stats.mean_and_range = merge_means(stats.mean_and_range, other_stats.mean_and_range);
  }
}

EncoderStats compute_encoder_stats(Table& table, std::span<const double> weights,
                                   std::span<const Column> columns, ThreadPool& thread_pool) {
  subtract_zero_weight_rows(table, weights);
  EncoderStats stats{table.row_count - std::ranges::count(weights, 0), {}};
  for (const auto field : {table.offset, table.exposure}) {
    if (field) stats.offset_formats[*field] = {table, *field};
  }
  std::vector<std::size_t> fields_with_tokens;
  for (const MeanAndRange& mean_and_range :
       compute_means_and_ranges(table, columns, weights, thread_pool)) {
    const std::size_t field = stats.columns.size();
    stats.columns.push_back(
        {mean_and_range, table.fields[field].count_token_cells(CellType::missing)});
    if (columns[field].is_used() && !table.fields[field].token_indices.empty())
      fields_with_tokens.push_back(field);
  }
  thread_pool.for_each(fields_with_tokens.size(), [&](std::size_t k) {
    const std::size_t field = fields_with_tokens[k];
    EncoderStats::FieldStats& column = stats.columns[field];
    if (columns[field].is_quantity()) {
      column.formats = {table, field};
      return;
    }
    column.levels =
        count_levels(table, field, table.fields[field].can_be_excluded() && table.is_complete);
    compute_level_weights(table, field, weights, column);
  });
  return stats;
}

std::size_t apply_encoder_stats(const Schema& schema, const EncoderStats& stats,
                                std::span<Column> columns, ThreadPool& thread_pool) {
  const std::vector<std::size_t> categorical_fields = find_fields(columns, ColumnKind::category);
  for (std::size_t field = 0; field < columns.size(); ++field) {
    Column& column = columns[field];
    column.missing = stats.columns[field].missing_count;
    if (column.is_quantity() && column.missing == stats.row_count) column.kind = ColumnKind::empty;
    if (!column.is_quantity()) continue;
    column.mean = stats.columns[field].mean_and_range.mean;
    column.low = stats.columns[field].mean_and_range.low;
    column.high = stats.columns[field].mean_and_range.high;
    column.format_examples = stats.columns[field].formats.list_texts();
  }
  std::vector<std::size_t> min_row_counts(categorical_fields.size() + 1, SIZE_MAX);
  thread_pool.for_each(categorical_fields.size(), [&](std::size_t k) {
    min_row_counts[k] =
        set_column_levels(schema, categorical_fields[k], stats, columns[categorical_fields[k]]);
  });
  return std::ranges::min(min_row_counts);
}

}  // namespace gradfit::design
