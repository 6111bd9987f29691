#pragma once

#include <span>
#include <string>
#include <vector>

#include "export/export_model.hpp"
#include "export/sql/query.hpp"

/// The features of each kind of column, and their terms in the margins.
namespace gradfit::exporting::sql {

/// The features of one column, as expressions or references.
struct ColumnFeatures {
  /// A number, which is NULL if the cell cannot be parsed, or the name of a level.
  std::string value;
  std::string missing_indicator = {};  ///< Empty for a category, or if the model has none.
  ConstantTable effect_table = {};     ///< Only for a category with many levels.
  std::string level_index = {};        ///< Only if such a category `is_table_axis`.
};

/// The magnitudes between which a value's terms neither underflow nor overflow, as powers of ten. A
/// common default for all values with ordinary coefficients is easier to read.
struct ExponentRange {
  int low = -300;
  int high = 300;
};

/// The terms of each margin.
using MarginTerms = std::vector<std::vector<std::string>>;

/// Each defines the values that parse `export_column`, and returns expressions for its features.
ColumnFeatures read_quantity(Query& query, const ExportColumn& export_column);
ColumnFeatures read_category(Query& query, const ExportColumn& export_column);

/// Each appends the contribution of `export_column` to `terms`. `features` holds references, and
/// receives its `level_index`.
void add_quantity_terms(const ExportColumn& export_column, const ColumnFeatures& features,
                        MarginTerms& terms);
void add_category_terms(Query& query, const ExportColumn& export_column, ColumnFeatures& features,
                        MarginTerms& terms);

/// Returns the line break and indentation before a branch of a CASE inside `depth` others.
inline std::string format_branch_start(std::size_t depth) {
  return '\n' + std::string(8 + 2 * depth, ' ');
}

/// Returns a CASE that selects the element of `results` for the level name `value` of `column`.
/// They are in the order of `ExportColumn::effects`. `depth` is as in `format_branch_start`.
std::string format_level_case(const Dialect& dialect, const Column& column,
                              const std::string& value, std::span<const std::string> results,
                              std::size_t depth = 0);

}  // namespace gradfit::exporting::sql
