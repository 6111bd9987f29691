#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "table/table.hpp"

/// Restores missing cells that are labels, and drops rows because of the others.
namespace gradfit::table {

/// Whether one of `labels` is `NA`, in any letter case.
bool has_na_label(std::span<const std::string> labels);

/// Converts the field's tokens that have `ParsedCell::may_be_label` from missing values to labels.
void restore_na_labels(Table& table, std::size_t field);

/// Converts the field's `spreadsheet_errors` from missing values to labels.
void restore_error_labels(Table& table, std::size_t field);

/// Removes the rows with a missing target, with exposure 0 and target 0, or with a missing value in
/// one of `required_fields`. `table` must have a target.
DroppedRows drop_unusable_rows(Table& table, std::span<const std::size_t> required_fields);

}  // namespace gradfit::table
