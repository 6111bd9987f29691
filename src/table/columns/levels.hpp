#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "table/columns/distinct_count.hpp"
#include "table/table.hpp"

namespace gradfit::table {

/// Converts the plain numbers of `field` to tokens. `Table::get_token_indices` is invalid for that
/// field afterwards.
void intern_numbers(Table& table, std::size_t field);

/// The levels of a categorical column, with the number of cells of each.
struct Levels {
  std::vector<std::string> names;  ///< Sorted by value if all are numbers, else bytewise.
  std::vector<std::size_t> cell_counts;
  std::string note;
};

/// Counts the distinct tokens of `field`, excluding missing values.
DistinctCount count_distinct_tokens(const Table& table, std::size_t field);
/// Whether `is_nearly_all_distinct` holds for an estimated count, allowing for its error. False for
/// an exact count.
bool is_free_text(const DistinctCount& distinct_tokens, std::size_t cell_count);

/// Whether `distinct_count` values in `cell_count` cells are names or free text, not levels.
bool is_nearly_all_distinct(std::size_t distinct_count, std::size_t cell_count);

/// Removes `.0` from the end of an integer, as `count_levels` does. pandas writes 12 as 12.0 in any
/// column that has a missing value.
std::string_view strip_point_zero(std::string_view text);
/// Returns a key that is equal for `Male`, `MALE` and `male.`
std::string normalize_level(std::string_view text);

/// Returns the distinct non-missing tokens of `field` with their cell counts. The result is empty
/// if `can_exclude` is set and they are nearly all distinct.
Dictionary count_levels(const Table& table, std::size_t field, bool can_exclude);
/// Adds `other` to `counts`, until `counts` has more than `max_level_count` entries.
void merge_levels(Dictionary& counts, const Dictionary& other);

/// Builds the sorted levels from `counts`. Spelling variants become one level, named after the most
/// frequent. `can_exclude` is as in `count_levels`.
Levels find_levels(const Schema& schema, std::size_t field, const Dictionary& counts,
                   bool can_exclude);

/// Finds a token's level index by exact text, else by a unique match of the normalized text, else
/// by a unique match of the value. Its hash tables are built on first use. Copies share them, and
/// each copy may be used on another thread.
class LevelIndex {
 public:
  /// `levels` must be distinct, and must outlive this object and its copies.
  explicit LevelIndex(std::span<const std::string> levels);

  std::optional<std::size_t> find(std::string_view text, const ParsedCell& parsed);
  /// Builds every hash table now, so that no later `find` does.
  void build_tables() const;

 private:
  class Tables;

  std::span<const std::string> levels_;
  std::size_t next_level_ = 0;  ///< The one after the last match.
  std::shared_ptr<Tables> tables_;
};

}  // namespace gradfit::table
