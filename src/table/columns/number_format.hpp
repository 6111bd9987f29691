#pragma once

#include <array>
#include <span>
#include <vector>

#include "table/table.hpp"

namespace gradfit::table {

/// Evidence about the decimal separator of one column in one source. Mergeable over segments.
struct DecimalSeparatorEvidence {
  /// For each separator, whether some number parses only with it.
  std::array<bool, 2> is_required = {};
  bool has_separator_independent_number = false;
  bool has_ambiguous_trailing_zero = false;  ///< As in `1.200`.

  void merge(const DecimalSeparatorEvidence& other);
};

/// Returns the evidence of the segment `table` for each of `columns`. Also sets
/// `table.number_style` if the cells determine it.
std::vector<DecimalSeparatorEvidence> collect_decimal_separator_evidence(
    Table& table, std::span<const Column> columns);

/// Sets the values of the tokens in number columns. An ambiguous number such as `1,234` takes its
/// decimal separator from the other cells of its column, else of its file, else from
/// `table.number_style`. Throws `Error` if none of them determines it, or if a column mixes
/// separators. `columns` describes the first fields. `merged_evidence` has one entry per column for
/// a segment, and is otherwise empty.
void resolve_number_format(Table& table, std::span<const Column> columns, const Options& options,
                           std::span<const DecimalSeparatorEvidence> merged_evidence);

}  // namespace gradfit::table
