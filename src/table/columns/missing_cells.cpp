#include "table/columns/missing_cells.hpp"

#include <algorithm>
#include <vector>

#include "table/formula_fields.hpp"

namespace gradfit::table {
namespace {

template <class Predicate>
void restore_labels(Table& table, std::size_t field, const Predicate& is_label) {
  if (table.fields[field].count_token_cells(CellType::missing) == 0) return;
  for (Token& token : table.get_tokens(field)) {
    if (token.parsed.type == CellType::missing && is_label(token))
      table.set_parsed_cell(token, {0, CellType::text});
  }
}

}  // namespace

bool has_na_label(std::span<const std::string> labels) {
  return std::ranges::any_of(labels, is_na);
}

void restore_na_labels(Table& table, std::size_t field) {
  restore_labels(table, field, [](const Token& token) { return token.parsed.may_be_label; });
}

void restore_error_labels(Table& table, std::size_t field) {
  restore_labels(table, field,
                 [&](const Token& token) { return is_spreadsheet_error(table.get_text(token)); });
}

DroppedRows drop_unusable_rows(Table& table, std::span<const std::size_t> required_fields) {
  const std::size_t target = table.target.value();
  const std::vector<std::size_t> target_fields = list_target_fields(table);
  if (required_fields.empty() && !table.exposure && target_fields.size() == 1 &&
      table.fields[target].count_token_cells(CellType::missing) == 0)
    return {};
  DroppedRows dropped;
  std::vector<bool> is_dropped(table.row_count);
  for (std::size_t row = 0; row < table.row_count; ++row) {
    const double* cells = table.get_row(row);
    const auto is_missing = [&](std::size_t field) {
      return table.get_cell_type(cells[field]) == CellType::missing;
    };
    if (std::ranges::any_of(target_fields, is_missing)) {
      ++dropped.without_target;
    } else if (table.exposure && table.get_value(cells[*table.exposure]) == 0 &&
               table.get_value(cells[target]) == 0) {
      ++dropped.without_exposure;
    } else if (std::ranges::any_of(required_fields, is_missing)) {
      ++dropped.incomplete;
    } else {
      continue;
    }
    is_dropped[row] = true;
  }
  if (std::ranges::contains(is_dropped, true)) table.remove_rows(is_dropped);
  return dropped;
}

}  // namespace gradfit::table
