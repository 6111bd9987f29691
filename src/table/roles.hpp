#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "table/read.hpp"

namespace gradfit::table {

/// Returns a key that ignores case, spaces and underscores, so `Sale Price` matches `sale_price`.
std::string normalize_column_name(std::string_view name);

/// Finds a column index by exact name, else by a unique match of the normalized name. A repeated
/// name refers to its first column.
class ColumnFinder {
 public:
  /// `names` must outlive this object.
  explicit ColumnFinder(std::span<const std::string> names);

  std::optional<std::size_t> find(std::string_view name);

 private:
  std::span<const std::string> names_;
  Dictionary by_name_;
  std::vector<std::size_t> column_indices_;  ///< For each token of `by_name_`.
  std::unordered_multimap<std::string, std::size_t> by_normalized_name_;
};

/// Returns the name for a column whose header cell is blank. `column_index` is 0-based.
inline std::string make_default_column_name(std::size_t column_index) {
  return "unnamed_" + std::to_string(column_index + 1);
}

/// Finds each field's column among `names`, which must be distinct, for the last source range of
/// `table`. For the first source it also creates the fields.
void assign_roles(std::span<const std::string> names, const Options& options, const ReadSpec& spec,
                  Table& table);

}  // namespace gradfit::table
