#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/coded_columns.hpp"
#include "core/memory.hpp"
#include "core/rows.hpp"
#include "core/temporary_file.hpp"
#include "data/split_plan.hpp"

namespace gradfit {

/// A reusable buffer for rows loaded from a `SpillFile`.
struct LoadedRows {
  SplitRows rows;
  UninitializedBuffer<double> values;
  UninitializedBuffer<std::int32_t> columns;
  UninitializedBuffer<std::int32_t> row_starts;
  UninitializedBuffer<double> y;
  UninitializedBuffer<double> weights;
  UninitializedBuffer<double> offsets;
  UninitializedBuffer<SplitId> split_ids;
};

/// Rows in temporary files, with one file per array so that any range of rows is contiguous.
class SpillFile {
 public:
  /// Appends `rows`. All calls must use the same storage: row-major with one stride, coded with one
  /// stride, or CSR with 32-bit indices.
  void append(const SplitRows& rows);
  /// Reads `ranges` into `buffer`. Unless `includes_features`, the matrix has only its dimensions.
  void load(std::span<const RowRange> ranges, bool includes_features, LoadedRows& buffer) const;
  /// Returns the longest range from row `first` that fits in `max_bytes`, but at least one row.
  [[nodiscard]] RowRange find_range_within_bytes(std::size_t first, std::size_t max_bytes) const;

  [[nodiscard]] std::size_t get_row_count() const { return row_count_; }
  [[nodiscard]] std::size_t get_column_count() const { return column_count_; }
  [[nodiscard]] bool is_sparse() const { return is_csr_ || coded_columns_; }
  [[nodiscard]] double compute_entries_per_row() const;
  /// Returns the memory needed to load and process `range`.
  [[nodiscard]] std::size_t count_bytes(RowRange range) const;

 private:
  /// Returns the index in `values_` of the first entry of `row`.
  [[nodiscard]] std::size_t find_first_entry(std::size_t row) const;
  void load_features(std::span<const RowRange> ranges, std::size_t row_count,
                     LoadedRows& buffer) const;

  std::size_t row_count_ = 0;
  std::size_t column_count_ = 0;
  bool is_csr_ = false;
  std::size_t stride_ = 0;  ///< Of `values_`, unless `is_csr_`.
  std::optional<CodedColumns> coded_columns_;
  TemporaryFile values_;
  TemporaryFile columns_;  ///< The CSR column indices, or the codes.
  TemporaryFile row_ends_;
  TemporaryFile y_;
  TemporaryFile weights_;
  TemporaryFile offsets_;
  TemporaryFile split_ids_;
};

}  // namespace gradfit
