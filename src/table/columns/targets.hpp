#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/diagnostic.hpp"
#include "table/columns/type_inference.hpp"

namespace gradfit::table {

/// How the target may be read. `classes` is like `numbers_or_labels`, but accepts labels that look
/// like typos.
enum class TargetKind { numbers, numbers_or_labels, classes };

/// The target, weight and offset of each row.
struct Targets {
  std::vector<double> y;
  std::vector<std::string> labels;  ///< If not empty, `y` contains indices into it.
  std::vector<double> weights;
  Diagnostic note;  ///< Describes any conversion of the target.
  std::vector<double> offsets = {};
  DroppedRows dropped_rows = {};
  std::vector<std::uint64_t> split_keys = {};  ///< See `read_split_keys`.
};

/// Returns `ColumnKind::category` or the target's numeric kind, or `std::nullopt` if the target has
/// labels with a number among them.
std::optional<ColumnKind> infer_target_kind(const Field& field, const TypeEvidence& evidence,
                                            TargetKind kind);

/// Throws `Error` at the target's first number, if it has one.
void reject_numbers_among_labels(const Table& table);

/// Reads the targets and weights. `column` describes the target, whose values are resolved. If it
/// is categorical, `labels` are its levels, and if they have `cell_counts`, a label that looks like
/// a typo is rejected. `note` is `ParsePlan::target_note`.
Targets read_targets(Table& table, const Column& column, const Levels& labels,
                     const Diagnostic& note, ThreadPool& thread_pool);

/// The offset plus the logarithm of the exposure. Empty if the table has neither.
std::vector<double> read_offsets(const Table& table);

}  // namespace gradfit::table
