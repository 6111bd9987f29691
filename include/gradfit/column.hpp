#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/options.hpp"

namespace gradfit {

/// The type of a table's column, which determines how it is converted to features.
enum class ColumnKind {
  number,      ///< One feature.
  boolean,     ///< One feature: 0 or 1.
  date,        ///< One feature: days since 1970-01-01 UTC.
  time,        ///< One feature: hours.
  category,    ///< One 0/1 indicator feature for each level.
  text,        ///< Unused, because nearly all values are distinct.
  empty,       ///< Unused, because all values are missing.
  identifier,  ///< Unused, because it is a row index or an integer identifier.
};

/// Returns the enumerator's name. The string has static lifetime.
std::string_view to_string(ColumnKind kind);

/// The separators of the training file. They resolve ambiguous numbers, such as `1,234`, in a later
/// file of the same format.
struct NumberStyle {
  char separator = ',';  ///< The field separator, or 0 if the table was not text.
  char decimal = '.';    ///< The decimal separator.

  bool operator==(const NumberStyle&) const = default;
};

/// A spelling in the training rows that was merged into a level with another name.
struct LevelAlias {
  std::string text;
  std::size_t level = 0;  ///< An index into `Column::levels`.
};

/// How one column of a table is converted to features. It is learned from the training rows.
struct Column {
  std::string name;
  ColumnKind kind = ColumnKind::number;
  /// The number of training rows with a missing value. If positive, the column has a 0/1 missing
  /// indicator.
  std::size_t missing = 0;
  std::vector<std::string> levels = {};  ///< The levels of a category, in feature order.
  /// The training mean, which is imputed for a missing value. If empty, a missing value in a
  /// numeric column is an error.
  std::optional<double> mean = {};
  double low = 0;   ///< The minimum training value of a numeric column.
  double high = 0;  ///< The maximum training value of a numeric column.
  /// The field order of the training dates, which resolves ambiguous dates in a later file.
  std::optional<DateOrder> date_order = {};
  std::string unit = {};  ///< The unit in the training cells, such as `%`, `$` or `kg`.
  std::string note = {};  ///< A human-readable note on how the column was parsed, or empty.
  /// The total training weight of each feature of a category: its levels, then any missing
  /// indicator. An unseen level has the mean effect under these weights. Empty means equal weights.
  std::vector<double> level_weights = {};
  std::vector<LevelAlias> aliases = {};  ///< Sorted by `text`.
  /// For a column that `is_quantity`, one training cell of each format other than a plain number,
  /// `true`, `false` or ISO 8601, without the column's `unit` if that is a suffix such as `kg`.
  std::vector<std::string> format_examples = {};

  /// Returns whether the column is numeric: a number, boolean, date or time.
  [[nodiscard]] bool is_quantity() const { return kind < ColumnKind::category; }
  /// Returns whether the column contributes features to the model.
  [[nodiscard]] bool is_used() const { return kind <= ColumnKind::category; }
  /// Returns the number of its features without a formula, including any missing indicator.
  [[nodiscard]] std::size_t feature_count() const {
    return is_used() ? (is_quantity() ? 1 : levels.size()) + (missing > 0 ? 1 : 0) : 0;
  }
};

}  // namespace gradfit
