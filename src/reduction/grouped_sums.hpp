#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/coded_columns.hpp"
#include "core/padded.hpp"
#include "core/thread_pool.hpp"

namespace gradfit {

/// The total curvature of the rows that have a given level in each of two categories.
struct Cell {
  std::int32_t row = 0;     ///< The level's index in the first category.
  std::int32_t column = 0;  ///< The level's index in the second.
  double weight = 0;
};

/// The cells of one pair of categories that have a positive weight.
struct CrossTabulation {
  /// Whether summing `row_count` rows in an array of all cells is faster than sorting them.
  static bool is_dense(LevelRange first, LevelRange second, std::size_t row_count) {
    // Sorting a row costs as much as clearing and scanning more cells than this.
    constexpr std::size_t max_cells_per_row = 4;
    constexpr std::size_t max_cell_count = 1 << 21;  // The array stays in L3.
    return first.count * second.count <= std::min(max_cells_per_row * row_count, max_cell_count);
  }

  /// Sorts `cells` by row, keeping their order within each, and appends them as a run.
  void add_run(std::vector<Cell> cells);
  /// Replaces the runs with one, in which every cell occurs once.
  void combine_runs(ThreadPool& thread_pool);
  [[nodiscard]] std::size_t count_cells() const;

  std::size_t column_count = 0;
  /// Each run is sorted by row. The weights of equal cells add up, within a run and across runs.
  std::vector<std::vector<Cell>> runs = {};
};

/// The rows of a Hessian that belong to the levels of categories, whose indicators are unscaled.
struct GroupedSums {
  /// Returns the number of values per level, which is padded to whole SIMD vectors.
  static std::size_t get_stride(std::size_t numeric_count) {
    constexpr std::size_t lane_count = 4;
    return round_up(numeric_count + 1, lane_count);
  }

  [[nodiscard]] bool empty() const { return level_sums.empty(); }
  /// Discards `tables` and sets `is_incomplete` if they have over `max_cell_count` cells.
  void enforce_cell_limit();
  void merge(const GroupedSums& other);

  /// For each category and level, Σ c z for each numeric feature, followed by Σ c.
  std::vector<AlignedVector<double>> level_sums;
  /// For each pair of categories, in the order (0, 1), (0, 2), …, (1, 2), …
  std::vector<CrossTabulation> tables;
  std::size_t max_cell_count = 0;
  bool is_incomplete = false;
};

/// Returns the cycles to add one of `row_count` rows to the `GroupedSums` of `categories`.
double estimate_grouped_row(std::span<const LevelRange> categories, std::size_t numeric_count,
                            std::size_t row_count);

}  // namespace gradfit
