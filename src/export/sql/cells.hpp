#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "export/export_model.hpp"
#include "export/sql/query.hpp"

namespace gradfit::exporting::sql {

/// Returns the expression `value IN (items)`.
template <class Items>
std::string format_membership(const std::string& value, const Items& items) {
  return fmt::format("{} IN ({})", value, fmt::join(items, ", "));
}

/// Generates the SQL that reads the cells of one column, whether its SQL type is text or not. A
/// value is defined on first use, so the query has only the parsing that the column needs.
class CellReader {
 public:
  CellReader(Query& query, const ExportColumn& export_column);

  [[nodiscard]] const ColumnScope& get_scope() const { return scope_; }
  /// Returns a reference to the unconverted cell.
  [[nodiscard]] const std::string& get_cell() const { return cell_; }
  /// Returns an expression for the cell as trimmed text in lower case.
  [[nodiscard]] std::string format_lower_text() const;
  /// Returns whether the column's numbers are parsed with separators, units and parentheses.
  [[nodiscard]] bool has_formatted_numbers() const;
  /// Returns whether the column is a boolean, or numeric with the training values 0 and 1.
  [[nodiscard]] bool may_be_boolean() const;

  /// Returns a reference to `format_lower_text()`, which is NULL unless `condition` holds. The
  /// parsers read this value. Without a call, it is NULL for cells of the column's natural type.
  const std::string& define_text(const std::string& condition);
  /// Returns a reference to the text after `CellFormat::replacements`.
  const std::string& read_replaced_text();
  // Each returns a reference that is NULL if the cell is invalid. It may be infinite or NaN.
  const std::string& read_number();
  const std::string& read_date();
  std::string read_time();

  /// Returns the conditions under which a cell that may parse is still a missing value.
  std::vector<std::string> list_marker_conditions();
  /// Returns whether the expression `text`, which is like `format_lower_text()`, is a missing
  /// value.
  std::string format_is_missing_text(const std::string& text);

 private:
  const std::string& read_text();
  /// Returns an expression that uses `reader` if the cell has its type, and `parsed` otherwise.
  [[nodiscard]] std::string prefer_typed(const TypedReader& reader, const std::string& operand,
                                         const std::string& parsed) const;

  const ExportColumn& export_column_;
  const Column& column_;
  const Dialect& dialect_;
  ColumnScope scope_;
  std::string cell_;
  std::string text_;
  std::string replaced_text_;
  std::string number_;
  std::string date_;
};

}  // namespace gradfit::exporting::sql
