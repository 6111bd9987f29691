#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/interval.hpp"
#include "table/table.hpp"
#include "table/values/dates.hpp"

namespace gradfit::table {

/// Evidence about the `DateOrder` of one column. Mergeable over segments.
struct DateOrderEvidence {
  unsigned possible_orders = all_date_orders;  ///< As in `ParsedCell::interpretation_mask`.
  bool has_order_dependent_date = false;
  // For each order, the range in days of the dates, and of those with a two-digit year.
  std::array<Interval, 3> ranges = {empty_range, empty_range, empty_range};
  std::array<Interval, 3> short_year_ranges = ranges;

  /// If the two have no order in common, keeps `possible_orders`, so that the later date is the one
  /// rejected.
  void merge(const DateOrderEvidence& other);

  static constexpr Interval empty_range{HUGE_VAL, -HUGE_VAL};
};

/// Returns the evidence of the segment `table` for each of `columns`.
std::vector<DateOrderEvidence> collect_date_order_evidence(Table& table,
                                                           std::span<const Column> columns,
                                                           const Options& options);

/// Sets the values of the tokens in date columns, and each column's `date_order`. An ambiguous date
/// such as `01/02/2024` takes its order from the other cells of its column, else from the column's
/// `date_order`, else from the other columns. Throws `Error` if none of them determines it.
/// `columns` describes the first fields. `merged_evidence` has one entry per column for a segment,
/// and is otherwise empty.
void resolve_date_order(Table& table, std::span<Column> columns, const Options& options,
                        std::span<const DateOrderEvidence> merged_evidence);

}  // namespace gradfit::table
