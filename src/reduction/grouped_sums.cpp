#include "reduction/grouped_sums.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/rows.hpp"
#include "reduction/batch.hpp"

namespace gradfit {
namespace {

/// Returns the distinct cells of `runs` in `rows`, each with its total weight.
std::vector<Cell> combine_rows(const CrossTabulation& table, RowRange rows) {
  std::vector<std::span<const Cell>> remaining;
  std::size_t max_count = 0;
  for (const std::vector<Cell>& run : table.runs) {
    const auto find_row = [&](std::size_t row) {
      return std::ranges::lower_bound(run, static_cast<std::int32_t>(row), {}, &Cell::row);
    };
    const std::span cells(find_row(rows.first), find_row(rows.last));
    if (!cells.empty()) remaining.push_back(cells);
    max_count += cells.size();
  }
  std::vector<Cell> combined(max_count);
  std::uint32_t count = 0;
  // One more than the index in `combined` of each column's last cell.
  std::vector<std::uint32_t> cell_numbers(table.column_count);
  for (auto row = static_cast<std::int32_t>(rows.first); std::cmp_less(row, rows.last); ++row) {
    const std::uint32_t row_start = count;
    for (std::span<const Cell>& run : remaining) {
      auto cell = run.begin();
      for (; cell != run.end() && cell->row == row; ++cell) {
        std::uint32_t& number = cell_numbers[cell->column];
        const bool is_new = number <= row_start;
        count += is_new ? 1 : 0;
        number = is_new ? count : number;
        combined[number - 1] = {row, cell->column, combined[number - 1].weight + cell->weight};
      }
      run = {cell, run.end()};
    }
  }
  combined.resize(count);
  return combined;
}

}  // namespace

void CrossTabulation::add_run(std::vector<Cell> cells) {
  if (cells.empty()) return;
  if (std::ranges::is_sorted(cells, {}, &Cell::row)) return runs.push_back(std::move(cells));
  const auto [low, high] = std::ranges::minmax(cells | std::views::transform(&Cell::row));
  std::vector<std::uint32_t> next_indices(high - low + 2);
  for (const Cell& cell : cells) ++next_indices[cell.row - low + 1];
  std::partial_sum(next_indices.begin(), next_indices.end(), next_indices.begin());
  std::vector<Cell>& sorted = runs.emplace_back();
  resize_large(sorted, cells.size());
  for (const Cell& cell : cells) sorted[next_indices[cell.row - low]++] = cell;
}

void CrossTabulation::combine_runs(ThreadPool& thread_pool) {
  constexpr double cycles_per_cell = 10;
  std::size_t row_count = 0;
  for (const std::vector<Cell>& run : runs)
    row_count = std::max<std::size_t>(row_count, run.back().row + 1);
  const RowPartition chunks(row_count, cycles_per_cell * static_cast<double>(count_cells()),
                            static_cast<double>(column_count));
  std::vector<Cell> combined;
  reserve_large(combined, std::min(count_cells(), row_count * column_count));
  thread_pool.map_ordered(
      chunks.get_chunk_count(),
      [&](std::size_t chunk) { return combine_rows(*this, chunks[chunk]); },
      [&](const std::vector<Cell>& cells) { combined.append_range(cells); });
  runs.clear();
  if (!combined.empty()) runs.push_back(std::move(combined));
}

std::size_t CrossTabulation::count_cells() const {
  return std::ranges::fold_left(runs | std::views::transform(std::ranges::size), 0UZ, std::plus());
}

void GroupedSums::enforce_cell_limit() {
  std::size_t cell_count = 0;
  for (const CrossTabulation& table : tables) cell_count += table.count_cells();
  is_incomplete |= cell_count > max_cell_count;
  if (is_incomplete) tables.clear();
}

void GroupedSums::merge(const GroupedSums& other) {
  for (auto [sums, other_sums] : std::views::zip(level_sums, other.level_sums))
    add_elementwise(sums, other_sums);
  is_incomplete |= other.is_incomplete;
  ThreadPool serial_pool(1);
  for (auto [table, other_table] : std::views::zip(tables, other.tables)) {
    table.runs.append_range(other_table.runs);
    // Combining only once the size has doubled keeps the total cost linear.
    if (!table.runs.empty() && table.count_cells() > 2 * table.runs.front().size())
      table.combine_runs(serial_pool);
  }
  enforce_cell_limit();
}

double estimate_grouped_row(std::span<const LevelRange> categories, std::size_t numeric_count,
                            std::size_t row_count) {
  constexpr double cycles_per_level = 10;  // The latency of updating a level's sums.
  constexpr double cycles_per_dense_cell = 4;
  constexpr double cycles_per_sorted_cell = 40;
  auto cycles = static_cast<double>(numeric_count);
  for (const auto [a, levels] : std::views::enumerate(categories)) {
    cycles += cycles_per_level + static_cast<double>(numeric_count) / 2;
    for (const LevelRange other : categories.subspan(a + 1))
      cycles += CrossTabulation::is_dense(levels, other, row_count) ? cycles_per_dense_cell
                                                                    : cycles_per_sorted_cell;
  }
  return cycles;
}

}  // namespace gradfit
