#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "table/table.hpp"

namespace gradfit::table {

/// Evidence that the last row of a source holds column totals, which would be an extreme outlier.
/// It merges over segments, so the outcome does not depend on how the rows are stored.
struct TotalsEvidence {
  /// One column of one source.
  struct ColumnSums {
    double last_value = 0;  ///< NaN if it is missing.
    // Over the rows before the last.
    double sum = 0;
    double max_magnitude = 0;
    std::size_t title_count = 0;  ///< Cells such as `Total`, including that of the last row.
    /// The location of the last row's cell if that is a title or the target, and else empty.
    std::string location = {};
    bool ends_with_title = false;
  };
  struct SourceSums {
    std::size_t row_count = 0;
    std::vector<ColumnSums> columns;  ///< By field index.
  };

  TotalsEvidence() = default;
  /// `table` has a target, and its values are resolved. `columns` describes its first fields.
  TotalsEvidence(const Table& table, std::span<const Column> columns);
  /// The rows of `other` must follow those of this object.
  void merge(const TotalsEvidence& other);
  /// Throws `Error` if the last row of a source has a unique title such as `Total`, or equals the
  /// sum of the other rows.
  void reject_totals_row(const Schema& schema) const;

  std::map<std::size_t, SourceSums> sources;
  bool is_libsvm = false;
};

}  // namespace gradfit::table
