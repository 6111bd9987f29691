#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "table/read.hpp"

/// Maps the feature indices of a LIBSVM file to consecutive column indices.
namespace gradfit::table {

/// Parses a non-negative 32-bit integer.
std::optional<std::int32_t> parse_feature_index(std::string_view text);

/// Sorts one row's entries by column.
void sort_entries(std::span<std::int32_t> columns, std::span<double> values);

/// Returns the feature indices that occur in `rows`, ascending.
std::vector<std::int32_t> find_distinct_indices(const SparseRows& rows);

/// Returns the indices of a model's `columns`, or else `distinct_indices`, filtered by
/// `Options::features` and `Options::ignore`. Memory use therefore depends on the file size, not on
/// the largest index.
std::vector<std::int32_t> select_feature_indices(std::vector<std::int32_t> distinct_indices,
                                                 const Options& options,
                                                 std::optional<std::span<const Column>> columns,
                                                 const std::string& file_name);

/// Maps feature indices to column indices.
class FeatureIndexMap {
 public:
  /// Maps `indices[j]` to column j. The map's size is at most proportional to `entry_count`, the
  /// number of entries that it will be used for, plus a constant.
  FeatureIndexMap(std::span<const std::int32_t> indices, std::size_t entry_count);

  /// Renumbers the entries of `rows`. Drops those that have no column, and so no coefficient.
  void renumber_columns(SparseRows& rows) const;

 private:
  std::size_t column_count_;
  bool keeps_order_;
  std::vector<std::int32_t> array_;  ///< By feature index; −1 if it has no column.
  std::unordered_map<std::int32_t, std::int32_t> hash_table_;  ///< Used if `array_` is empty.
};

}  // namespace gradfit::table
