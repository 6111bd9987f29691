#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "core/diagnostic.hpp"
#include "table/columns/date_orders.hpp"
#include "table/columns/number_format.hpp"
#include "table/columns/targets.hpp"

/// Converts cells to values. Afterwards each token of a numeric column has its number, or NaN if it
/// is missing, and every cell of a categorical column is a token.
namespace gradfit::table {

/// Evidence about the formats of values, merged over segments so that all are parsed consistently.
struct FormatEvidence {
  void merge(const FormatEvidence& other);

  /// By source index.
  std::map<std::size_t, std::vector<DecimalSeparatorEvidence>> decimal_separators;
  std::vector<DateOrderEvidence> date_orders;
  std::vector<std::string> units;
  std::optional<NumberStyle> number_style;
  Dictionary labels;
  std::vector<std::size_t> fields_with_seconds;  ///< See `has_time_with_seconds`.
};

/// The column types and target labels with which a table's cells are converted.
struct ParsePlan {
  /// Infers the plan for a fit. `evidence` has one entry per field up to and including the target.
  static ParsePlan make_for_fit(const Schema& schema, std::span<const TypeEvidence> evidence,
                                const Options& options, TargetKind kind);
  /// Builds the plan for a table that was read for a model with these `columns` and `labels`.
  /// `na_label_columns` is `find_na_label_columns(columns)`.
  static ParsePlan make_for_model(const Schema& schema, const TypeEvidence& target_evidence,
                                  std::span<const Column> columns,
                                  std::span<const std::size_t> na_label_columns,
                                  std::span<const std::string> labels);

  /// Stores `evidence`, merged over all segments, and takes the units and labels from it.
  void apply_format_evidence(const Schema& schema, FormatEvidence evidence);

  /// The features, then any target, weight, offset and exposure. They have no means, ranges or
  /// levels yet.
  std::vector<Column> columns;
  Levels labels = {};
  bool is_for_fit = false;
  bool allows_singleton_labels = true;
  bool has_number_among_labels = false;
  FormatEvidence merged_evidence = {};
  std::vector<Sentinel> sentinels = {};
  std::vector<std::size_t> na_label_fields = {};     ///< See `restore_na_labels`.
  std::vector<std::size_t> error_label_fields = {};  ///< See `restore_error_labels`.
  std::vector<std::size_t> required_fields = {};  ///< A row with a missing value here is dropped.
  Diagnostic target_note = {};  ///< The `note` of the target's column, with options as identifiers.
  Expression offset = {};       ///< That of a formula, with field indices.
};

/// Returns the indices of the `columns` that have `NA` as a level.
std::vector<std::size_t> find_na_label_columns(std::span<const Column> columns);

/// Collects the evidence of one segment. Modifies `table`, so `plan` cannot be applied to it
/// afterwards.
FormatEvidence collect_format_evidence(Table& table, const Options& options, const ParsePlan& plan);
/// Sets each cell's value. Returns `plan.columns` with their units and date orders.
std::vector<Column> resolve_values(Table& table, const Options& options, const ParsePlan& plan);
/// Removes the unusable rows, which may leave `table` empty, and reads the targets of the others.
/// `columns` is the result of `resolve_values`.
Targets extract_targets(Table& table, const ParsePlan& plan, std::span<const Column> columns,
                        ThreadPool& thread_pool);

/// Throws `Error` if `row_count`, the number of rows that were not `dropped`, is 0.
void check_remaining_rows(const Schema& schema, const ParsePlan& plan, std::size_t row_count,
                          const DroppedRows& dropped);

}  // namespace gradfit::table
