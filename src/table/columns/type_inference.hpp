#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "core/diagnostic.hpp"
#include "table/columns/codes.hpp"
#include "table/columns/levels.hpp"
#include "table/columns/sentinels.hpp"
#include "table/columns/units.hpp"

/// Infers the type of a column from all its rows.
namespace gradfit::table {

/// The number of cells of each `CellType` in one field.
struct CellTypeCounts {
  CellTypeCounts() = default;
  CellTypeCounts(const Table& table, std::size_t field);

  void merge(const CellTypeCounts& other);
  std::size_t operator[](CellType type) const;
  [[nodiscard]] std::size_t count_non_missing() const {
    return row_count - (*this)[CellType::missing];
  }
  /// The most frequent of `number`, `boolean`, `date` and `time`.
  [[nodiscard]] CellType find_most_frequent_type() const;

  std::size_t row_count = 0;
  std::array<std::size_t, cell_type_count> cell_counts{};
  // Dates count as times such as 10.03.00 if one can only be a time and all can be times.
  bool has_dotted_time = false;
  bool has_other_date = false;
};

/// The inputs to type inference for one field. Mergeable over segments.
struct TypeEvidence {
  TypeEvidence() = default;
  TypeEvidence(const Table& table, std::size_t field);

  void merge(const TypeEvidence& other);

  CellTypeCounts type_counts;
  bool has_only_compact_dates = true;  ///< Among the numbers. See `parse_compact_date`.
  bool has_only_zero_or_one = true;
  std::optional<double> sequence_start = {};  ///< If the values are a, a + 1, a + 2 and so on, a.
  std::array<DistinctCount, cell_type_count> distinct_by_type = {};
  SharedUnit unit;
  std::vector<std::string> first_distinct_values = {};  ///< The first three. Only for the target.
  DistinctCount distinct_tokens = {};  ///< Set only if it may be needed before levels are counted.
  std::size_t quoted_na_count = 0;     ///< See `ParsedCell::may_be_label`.
  SentinelEvidence sentinels = {};
  PaddingEvidence padding = {};
  VersionEvidence version = {};
  IdentifierEvidence identifier = {};
};

/// Returns the evidence of every field, including that of sentinels, codes and identifiers.
/// `counts_tokens` sets `TypeEvidence::distinct_tokens` even if `table` is complete.
std::vector<TypeEvidence> collect_type_evidence(const Table& table, bool counts_tokens,
                                                ThreadPool& thread_pool);

/// Appends `note`, unless it is empty, to the note of `column`.
void add_note(const Diagnostic& note, Column& column);

ColumnKind to_column_kind(CellType type);

/// Infers a feature column's kind, unit and note. A numeric column may still contain invalid cells,
/// which `convert_to_kind` reports.
Column infer_column(const Field& field, const TypeEvidence& evidence, const Options& options);

/// Converts the cells of `field` to values of `kind`. Throws `Error`, ending with `suggested_fix`,
/// at the first cell that is neither missing nor such a value. Booleans are accepted as numbers
/// only if the column has no other numbers.
void convert_to_kind(Table& table, std::size_t field, ColumnKind kind,
                     const Diagnostic& suggested_fix);

}  // namespace gradfit::table
