#include "table/csv/records.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "table/csv/cell_scanner.hpp"
#include "table/limits.hpp"
#include "table/parse_error.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::table {
namespace {

/// Returns the most frequent value of `measure` over `records`. The larger value wins a tie.
template <class Measure>
std::size_t find_mode(std::span<const Record> records, const Measure& measure) {
  std::map<std::size_t, std::size_t, std::greater<>> counts;
  for (const Record& record : records) ++counts[measure(record)];
  return counts.empty() ? 0 : std::ranges::max_element(counts | std::views::values).base()->first;
}

}  // namespace

std::size_t Record::count_non_empty() const { return cells.size() - std::ranges::count(cells, ""); }

std::vector<Record> read_first_records(std::string_view first_lines, char separator) {
  constexpr std::size_t max_record_count = 100;
  std::vector<Record> records;
  CellScanner scanner(first_lines, separator);
  while (scanner.has_record() && records.size() < max_record_count) {
    Record record{{}, scanner.get_line_count() + 1, scanner.get_byte_offset()};
    try {
      do {
        record.cells.emplace_back(scanner.read_cell());
        record.is_quoted.push_back(scanner.was_quoted());
      } while (!scanner.is_at_record_end() && record.cells.size() <= max_column_count);
    } catch (const ParseError&) {
      records.push_back({{}, record.line, record.offset});
      break;
    }
    const bool is_too_wide = record.cells.size() > max_column_count;
    // pandas writes a missing value as `""` in a table of one column.
    const bool is_quoted_blank = record.cells.size() == 1 && scanner.was_quoted();
    if (record.count_non_empty() > 0 || is_quoted_blank || is_too_wide)
      records.push_back(std::move(record));
    if (is_too_wide) break;
  }
  return records;
}

std::size_t find_modal_cell_count(std::span<const Record> records) {
  return find_mode(records, [](const Record& record) { return record.cells.size(); });
}

std::size_t find_modal_non_empty_count(std::span<const Record> records) {
  return find_mode(records, [](const Record& record) { return record.count_non_empty(); });
}

bool is_value(std::string_view cell) {
  return parse_plain_number(cell) || parse_cell(cell).is_value();
}

bool is_text(std::string_view cell) {
  return !parse_plain_number(cell) && parse_cell(cell).type >= CellType::text;
}

}  // namespace gradfit::table
