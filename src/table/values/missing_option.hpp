#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "table/values/parsed_cell.hpp"

namespace gradfit::table {

/// The entries of `Options::missing`, resolved for each column of a table.
///
/// An entry is a comma-separated list of values. A prefix `COLUMN=` limits the values after it to
/// that column, and `*=` applies them to all columns again.
class ColumnMissingValues {
 public:
  ColumnMissingValues() = default;
  /// `decimal` is the decimal separator of the file, if it is known.
  ColumnMissingValues(std::span<const std::string> entries,
                      std::span<const std::string> column_names, std::optional<char> decimal = {});

  /// The values that apply to `column_names[column_index]`, including the shared ones.
  [[nodiscard]] const MissingValues& get_values(std::size_t column_index) const {
    const auto found = by_column.find(column_index);
    return found == by_column.end() ? shared : found->second;
  }

  MissingValues shared;
  std::map<std::size_t, MissingValues> by_column;  ///< Only columns with values of their own.
  std::vector<std::string> unknown_columns;        ///< Prefixes that match no column.
};

/// Returns the unambiguous dates without a time among `values.texts`, as days since 1970.
std::vector<double> list_missing_days(const MissingValues& values);

/// Prefixes `*=` to each value of `entry` that contains `=`, so that none is read as a column name.
std::string escape_missing_entry(std::string_view entry);

}  // namespace gradfit::table
