#include "table/columns/totals_row.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "core/fail.hpp"
#include "core/rows.hpp"
#include "core/unicode.hpp"

namespace gradfit::table {
namespace {

using ColumnSums = TotalsEvidence::ColumnSums;

bool is_totals_title(const Table& table, const Token& token) {
  constexpr std::array<std::string_view, 9> titles{
      "total", "totals", "grand total", "sum", "summe", "gesamt", "合计", "总计", "合計"};
  constexpr std::size_t max_size = 16;  // The longest title, with a colon and some spaces.
  const std::string_view text = table.get_text(token);
  if (token.parsed.type != CellType::text || text.size() > max_size) return false;
  std::string title = normalize_text(text);
  if (title.ends_with(':')) title.pop_back();
  return std::ranges::contains(titles, title);
}

void add_to_sums(double value, ColumnSums& sums) {
  if (std::isnan(value)) return;
  sums.sum += value;
  sums.max_magnitude = std::max(sums.max_magnitude, std::abs(value));
}

/// Whether the last value equals the sum of the earlier values, and exceeds each in magnitude.
bool is_last_value_sum(const ColumnSums& sums) {
  constexpr double tolerance = 1e-4;  // The cells may be rounded for display.
  const double magnitude = std::abs(sums.last_value);
  return sums.max_magnitude < magnitude &&
         std::abs(sums.sum - sums.last_value) < tolerance * magnitude;
}

void sum_columns(const Table& table, RowRange rows, std::span<const std::size_t> fields,
                 std::vector<ColumnSums>& columns) {
  for (std::size_t row = rows.first; row + 1 < rows.last; ++row) {
    for (const std::size_t field : fields) add_to_sums(table.get_value(row, field), columns[field]);
  }
  for (const std::size_t field : fields)
    columns[field].last_value = table.get_value(rows.last - 1, field);
}

TotalsEvidence::SourceSums sum_source(const Table& table, const SourceRange& source_range,
                                      std::span<const Column> columns) {
  const RowRange rows{source_range.first_row, table.get_rows(source_range).back() + 1};
  const std::size_t target = table.target.value();
  std::vector<ColumnSums> sums(columns.size(), {.last_value = NAN});
  for (std::size_t field = 0; field < columns.size(); ++field) {
    const double cell = table.get_row(rows.last - 1)[field];
    sums[field].ends_with_title =
        is_token(cell) && is_totals_title(table, table.get_cell_token(cell));
    if (sums[field].ends_with_title || field == target)
      sums[field].location = table.format_cell_location(rows.last - 1, field);
    if (table.is_complete && !sums[field].ends_with_title) continue;
    for (const Token& token : table.get_tokens(table.get_token_indices(source_range, field)))
      sums[field].title_count += is_totals_title(table, token) ? token.cell_count : 0;
  }
  // A sum exceeds each of its terms in magnitude, so a few rows rule out most complete sources.
  const double last_magnitude = std::abs(table.get_value(rows.last - 1, target));
  const auto is_too_large = [&](std::size_t row) {
    return std::abs(table.get_value(row, target)) >= last_magnitude;
  };
  if (columns[target].kind == ColumnKind::number &&
      !(table.is_complete &&
        std::ranges::any_of(std::views::iota(rows.first, rows.last - 1), is_too_large))) {
    sum_columns(table, rows, {&target, 1}, sums);
    // A complete source needs the other sums only if its last target is the sum of the others.
    if (!table.is_complete || is_last_value_sum(sums[target]))
      sum_columns(table, rows,
                  find_fields(columns.first(table.feature_field_count), ColumnKind::number), sums);
  }
  return {rows.size(), std::move(sums)};
}

}  // namespace

TotalsEvidence::TotalsEvidence(const Table& table, std::span<const Column> columns)
    : is_libsvm(table.sparse.has_value()) {
  for (const SourceRange& source_range : table.source_ranges) {
    if (!table.get_rows(source_range).empty())
      sources[source_range.source_index] = sum_source(table, source_range, columns);
  }
}

void TotalsEvidence::merge(const TotalsEvidence& other) {
  is_libsvm |= other.is_libsvm;
  for (auto [index, later] : other.sources) {
    SourceSums& earlier = sources[index];
    later.row_count += earlier.row_count;
    for (std::size_t field = 0; field < earlier.columns.size(); ++field) {
      const ColumnSums& before = earlier.columns[field];
      ColumnSums& sums = later.columns[field];
      add_to_sums(before.last_value, sums);
      sums.sum += before.sum;
      sums.max_magnitude = std::max(sums.max_magnitude, before.max_magnitude);
      sums.title_count += before.title_count;
    }
    earlier = std::move(later);
  }
}

void TotalsEvidence::reject_totals_row(const Schema& schema) const {
  constexpr std::size_t min_row_count = 5;  // Fewer small integers often match by coincidence.
  const auto reject_row = [](const ColumnSums& sums) {
    fail("{}: the last row looks like a row of totals; delete the row, or if it is data move it up",
         sums.location);
  };
  for (const auto& [index, source] : sources) {
    for (const ColumnSums& sums : source.columns) {
      if (source.row_count > 1 && sums.ends_with_title && sums.title_count == 1) reject_row(sums);
    }
    const ColumnSums& target = source.columns[schema.target.value()];
    if (source.row_count < min_row_count || is_libsvm || !is_last_value_sum(target)) continue;
    // The target alone could match by coincidence, so a numeric feature must match too, if the row
    // has one.
    const auto features = std::span(source.columns).first(schema.feature_field_count);
    const auto is_blank = [](const ColumnSums& sums) { return std::isnan(sums.last_value); };
    if (std::ranges::any_of(features, is_last_value_sum) || std::ranges::all_of(features, is_blank))
      reject_row(target);
  }
}

}  // namespace gradfit::table
