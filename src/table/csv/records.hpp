#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The first records of a delimited text file, from which its layout is detected.
namespace gradfit::table {

struct Record {
  std::vector<std::string> cells;
  std::size_t line = 0;              ///< The first line, 1-based.
  std::size_t offset = 0;            ///< The start, in bytes.
  std::vector<bool> is_quoted = {};  ///< For each cell.

  [[nodiscard]] std::size_t count_non_empty() const;
};

/// Returns the first non-blank records. The list ends after a record with an unclosed quote, which
/// is stored without cells, or with more than `max_column_count` cells.
std::vector<Record> read_first_records(std::string_view first_lines, char separator);

/// Returns a view of the cells at index `column`, skipping the records that have none.
inline auto get_column_cells(std::span<const Record> records, std::size_t column) {
  return records |
         std::views::filter([=](const Record& row) { return column < row.cells.size(); }) |
         std::views::transform([=](const Record& row) -> auto& { return row.cells[column]; });
}

/// Returns the most frequent number of cells per record.
std::size_t find_modal_cell_count(std::span<const Record> records);
/// Returns the most frequent number of non-empty cells per record.
std::size_t find_modal_non_empty_count(std::span<const Record> records);

/// Whether `cell` contains a possible separator other than a space.
inline bool contains_separator(std::string_view cell) {
  return cell.find_first_of(",;|\t") != std::string_view::npos;
}
/// Whether `cell` is a number, date, time or boolean, in any supported format.
bool is_value(std::string_view cell);
/// Whether `cell` is neither such a value nor missing.
bool is_text(std::string_view cell);

}  // namespace gradfit::table
