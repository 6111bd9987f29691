#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "export/cell_format.hpp"
#include "export/lookup_tables.hpp"
#include "export/product_terms.hpp"
#include "gradfit/model.hpp"

namespace gradfit::exporting {

/// Bounds the relative error of log(x) / log(base). A result this near an integer is rounded to it.
constexpr double logarithm_tolerance = 2 * std::numeric_limits<double>::epsilon();

/// An input column of the exported model, with its main effect on each margin.
struct ExportColumn {
  Column column;
  bool is_exposure = false;
  /// Subtracted from a numeric value before the multiplication, to avoid catastrophic cancellation
  /// in a column with a large mean.
  double center = 0;
  /// One list for each equation. Numeric column: the coefficients of the value and of its missing
  /// indicator. Categorical column: the effect of each level, then of a missing value, then of an
  /// unseen level.
  std::vector<std::vector<double>> effects = {};
  CellFormat format = {};
  MissingLookup missing = {};
  LevelLookup levels = {};  ///< Empty for a numeric column.
  /// Whether the column is a term by itself. If not, `effects` is 0, except for the missing
  /// indicator of a numeric column.
  bool has_main_effect = true;
  bool is_table_axis = false;  ///< Whether it is a category in the `axes` of a `ProductTerm`.
  bool is_required = false;    ///< Whether a missing value is an error even if it has a mean.

  /// Returns the number that replaces a missing value, or nothing if that is an error.
  [[nodiscard]] std::optional<double> get_imputed_value() const {
    return is_required ? std::nullopt : column.mean;
  }
};

/// The intermediate form of a model that all exports share. Each term of its design becomes the
/// `effects` of a column, or elements of `products`.
struct ExportModel {
  /// Throws `Error` if `model` has a string or a cell format that exported code cannot handle.
  explicit ExportModel(const Model& model);

  std::vector<ExportColumn> columns;  ///< The used columns, then any offset and exposure.
  /// Its column indices refer to `columns`. It has additional factors that only `products` uses. In
  /// an expression, a category is always followed by a level index and a test for equality.
  DesignInfo design;
  ProductTerms products;
  std::vector<double> intercepts;  ///< One for each equation, adjusted by `center_terms`.
  std::string_view inverse_link;   ///< An expression, with {0} for the margin.
  bool has_probabilities = false;
  bool is_centered = false;  ///< Whether `center_terms` has centred a number.
};

}  // namespace gradfit::exporting
