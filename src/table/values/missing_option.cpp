#include "table/values/missing_option.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/text.hpp"
#include "table/roles.hpp"

namespace gradfit::table {
namespace {

constexpr std::string_view all_columns_prefix = "*=";

/// The start of a value, up to and including its `=`.
struct Prefix {
  std::size_t size = 0;
  std::optional<std::size_t> column_index = {};
  bool is_unknown_column = false;
};

std::optional<Prefix> parse_prefix(std::string_view text, ColumnFinder& finder) {
  if (text.starts_with(all_columns_prefix)) return Prefix{all_columns_prefix.size()};
  // A column name may itself contain commas and equals signs, so the longest match is used.
  for (auto offset = text.rfind('='); offset != std::string_view::npos;
       offset = text.substr(0, offset).rfind('=')) {
    if (const auto index = finder.find(trim(text.substr(0, offset))))
      return Prefix{offset + 1, index};
  }
  const std::size_t end = text.find_first_of(",=");
  if (end == std::string_view::npos || text[end] == ',') return std::nullopt;
  // Values such as `<=0` and `=NA()` have no name before the equals sign.
  if (text.find_first_not_of("<>!~ ") == end) return std::nullopt;
  return Prefix{end + 1, {}, true};
}

}  // namespace

ColumnMissingValues::ColumnMissingValues(std::span<const std::string> entries,
                                         std::span<const std::string> column_names,
                                         std::optional<char> decimal) {
  ColumnFinder finder(column_names);
  std::vector<std::string> shared_lists;
  std::map<std::size_t, std::vector<std::string>> column_lists;
  std::vector<std::string> unused_lists;
  for (std::string_view remaining : entries) {
    std::string* list = &shared_lists.emplace_back();
    while (!remaining.empty()) {
      if (const std::optional<Prefix> prefix = parse_prefix(remaining, finder)) {
        if (prefix->is_unknown_column)
          unknown_columns.emplace_back(remaining.substr(0, prefix->size - 1));
        list = &(prefix->column_index        ? column_lists[*prefix->column_index]
                 : prefix->is_unknown_column ? unused_lists
                                             : shared_lists)
                    .emplace_back();
        remaining.remove_prefix(prefix->size);
      }
      const std::string_view value = remaining.substr(0, remaining.find(','));
      *list += (list->empty() ? "" : ",") + std::string(value);
      remaining.remove_prefix(std::min(remaining.size(), value.size() + 1));
    }
  }
  shared = MissingValues(shared_lists, decimal);
  for (const auto& [index, lists] : column_lists) {
    MissingValues column_values(lists, decimal);
    column_values.days = list_missing_days(column_values);
    column_values.texts.append_range(shared.texts);
    column_values.numbers.append_range(shared.numbers);
    by_column.emplace(index, std::move(column_values));
  }
}

std::vector<double> list_missing_days(const MissingValues& values) {
  std::vector<double> days;
  for (const std::string& text : values.texts) {
    const ParsedCell parsed = parse_cell(text);
    if (parsed.type == CellType::date && !parsed.is_ambiguous &&
        parsed.value == std::floor(parsed.value))
      days.push_back(parsed.value);
  }
  return days;
}

std::string escape_missing_entry(std::string_view entry) {
  const auto escape_value = [](auto part) {
    const std::string value(std::from_range, part);
    return value.contains('=') ? std::string(all_columns_prefix) + value : value;
  };
  return {std::from_range, entry | std::views::split(',') | std::views::transform(escape_value) |
                               std::views::join_with(',')};
}

}  // namespace gradfit::table
