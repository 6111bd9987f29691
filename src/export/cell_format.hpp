#pragma once

#include <string>
#include <vector>

#include "gradfit/column.hpp"

namespace gradfit::exporting {

/// A substitution that the exported code applies to the text of a cell.
struct Replacement {
  std::string old_text;  ///< In ASCII lower case.
  std::string new_text;

  bool operator==(const Replacement&) const = default;
};

/// The parameters of the exported parsers for one column.
struct CellFormat {
  char decimal_separator = '.';
  bool has_dash_zero = false;  ///< Whether a currency sign with a dash, such as `$ -`, is 0.
  /// Applied in order before parsing. They remove units, and convert other text to ASCII.
  std::vector<Replacement> replacements = {};
};

/// Derives the format from `column.format_examples`. `file_decimal` is the decimal separator of the
/// training file. Throws `Error` if the exported parsers do not parse each example as the model
/// did.
CellFormat infer_cell_format(const Column& column, char file_decimal);

/// Returns the first letter of `column.date_order`, or 0 if it is empty.
char get_date_order_code(const Column& column);

}  // namespace gradfit::exporting
