#include "table/arrow/cell_batch.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace gradfit::table {
namespace {

bool is_missing_cell(const CellValue& cell) {
  const auto* number = std::get_if<double>(&cell);
  return number != nullptr ? std::isnan(*number) : std::holds_alternative<std::monostate>(cell);
}

template <class Value>
bool has_cell_of_type(const CellColumn& column) {
  return std::ranges::any_of(column.cells, [](const CellValue& cell) {
    return std::holds_alternative<Value>(cell) && !is_missing_cell(cell);
  });
}

void set_bit(std::vector<std::uint8_t>& bitmap, std::size_t index) {
  bitmap[index / 8] |= 1U << (index % 8);
}

}  // namespace

void CellBatch::Child::copy_cells(const CellColumn& column, const std::string& table_name) {
  const bool has_booleans = has_cell_of_type<bool>(column);
  const bool has_strings = has_cell_of_type<std::string>(column);
  const bool has_doubles = has_cell_of_type<double>(column);
  const bool has_numbers = has_doubles || has_cell_of_type<std::int64_t>(column);
  if (std::ranges::count(std::array{has_booleans, has_strings, has_numbers}, true) > 1) {
    fail("{}: the column {} mixes booleans, numbers or strings; convert its cells to one type",
         table_name, quote(column.name));
  }

  const std::size_t row_count = column.cells.size();
  validity.resize(row_count / 8 + 1);
  booleans.resize(has_booleans ? validity.size() : 0);
  values.resize(row_count + 1);
  for (std::size_t row = 0; row < row_count; ++row) {
    const CellValue& cell = column.cells[row];
    is_missing_cell(cell) ? void(++array.null_count) : set_bit(validity, row);
    if (!has_numbers) {
      if (const auto* string = std::get_if<std::string>(&cell)) text += *string;
      if (const auto* flag = std::get_if<bool>(&cell); flag != nullptr && *flag)
        set_bit(booleans, row);
      values[row + 1] = std::ssize(text);
    } else if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
      values[row] =
          has_doubles ? std::bit_cast<std::int64_t>(static_cast<double>(*integer)) : *integer;
    } else if (const auto* number = std::get_if<double>(&cell)) {
      values[row] = std::bit_cast<std::int64_t>(*number);
    }
  }

  // Arrow's format codes. A column with no value is a string column.
  schema.format = has_booleans ? "b" : has_doubles ? "g" : has_numbers ? "l" : "U";
  schema.name = column.name.c_str();
  buffers = {validity.data(), values.data(), text.data()};
  if (has_booleans) buffers[1] = booleans.data();
  array.length = std::ssize(column.cells);
  array.n_buffers = has_booleans || has_numbers ? 2 : 3;
  array.buffers = buffers.data();
}

CellBatch::CellBatch(std::span<const CellColumn> columns, const std::string& table_name)
    : children_(columns.size()) {
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const CellColumn& column = columns[index];
    if (column.cells.size() != columns.front().cells.size()) {
      fail("{}: the column {} has {}, but {} has {}; give each column one cell per row", table_name,
           quote(column.name), format_count(column.cells.size(), "cell"),
           quote(columns.front().name), columns.front().cells.size());
    }
    children_[index].copy_cells(column, table_name);
    child_schemas_.push_back(&children_[index].schema);
    child_arrays_.push_back(&children_[index].array);
  }
  schema_.format = "+s";
  schema_.n_children = array_.n_children = std::ssize(columns);
  schema_.children = child_schemas_.data();
  array_.children = child_arrays_.data();
  array_.length = columns.empty() ? 0 : std::ssize(columns.front().cells);
}

}  // namespace gradfit::table
