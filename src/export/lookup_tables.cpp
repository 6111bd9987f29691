#include "export/lookup_tables.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/text.hpp"
#include "core/unicode.hpp"
#include "export/literals.hpp"
#include "table/columns/levels.hpp"
#include "table/columns/missing_cells.hpp"
#include "table/values/dates.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::exporting {
namespace {

/// Returns `text` trimmed and in ASCII lower case.
std::string make_token_key(std::string_view text) {
  return to_ascii_lower(std::string(trim_characters(text, whitespace_characters)));
}

/// Returns the key of `text` in `LevelLookup::normalized`.
std::string make_normalized_key(std::string_view text) {
  std::string key = make_token_key(text);
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

/// Returns the texts that a database produces for `text` after converting it to a date, timestamp
/// or time.
std::vector<std::string> list_retyped_spellings(std::string_view text, const Column& column) {
  const table::ParsedCell cell = table::parse_cell(text);
  if (cell.type == table::CellType::time)
    return {table::format_cell_value(cell.value, ColumnKind::time)};
  if (cell.type != table::CellType::date) return {};
  const auto order = static_cast<std::size_t>(column.date_order.value_or(DateOrder::ymd));
  const std::string date = table::format_cell_value(
      cell.has_interpretation(order) ? table::get_interpreted_value(order, text, cell) : cell.value,
      ColumnKind::date);
  if (date.contains(':')) return {date};
  return {date, date + " 00:00:00"};
}

/// Maps the training spellings, and others that the model matches to a level, to level indices.
std::map<std::string, std::size_t> list_spellings(const Column& column, table::LevelIndex& index) {
  std::map<std::string, std::size_t> spellings;
  std::vector<std::string> candidates{"true", "false", "yes", "no", "y", "n", "t", "f"};
  for (std::size_t level = 0; level < column.levels.size(); ++level)
    spellings.emplace(column.levels[level], level);
  for (const auto& [text, level] : column.aliases) spellings.emplace(text, level);
  for (const std::string& text : spellings | std::views::keys) {
    candidates.push_back(normalize_text(text));
    candidates.append_range(list_retyped_spellings(text, column));
    // `LevelLookup::numeric` cannot distinguish `007.0` from `7`, or match a code beyond the
    // precision of a double.
    const std::optional<double> integer =
        table::parse_plain_number(text, table::no_decimal_separator);
    if (integer && text != format_class_label(*integer)) candidates.push_back(text + ".0");
  }
  for (const std::string& text : candidates) {
    if (const auto level = index.find(text, table::parse_cell(text)))
      spellings.emplace(text, *level);
  }
  return spellings;
}

}  // namespace

LevelLookup build_level_lookup(const Column& column) {
  LevelLookup lookup;
  table::LevelIndex index(column.levels);
  const std::map<std::string, std::size_t> spellings = list_spellings(column, index);
  // Grouped by `normalize_text`, because DuckDB's `lower` is not limited to ASCII.
  std::map<std::string, std::set<std::size_t>> levels_by_key;
  for (const auto& [text, level] : spellings)
    levels_by_key[normalize_text(make_normalized_key(text))].insert(level);
  for (const auto& [text, level] : spellings) {
    const std::string key = make_normalized_key(text);
    if (levels_by_key[normalize_text(key)].size() > 1) {
      lookup.exact.emplace(text, level);
    } else {
      lookup.normalized.emplace(key, level);
    }
  }
  for (const auto [name_index, name] : std::views::enumerate(column.levels)) {
    const table::ParsedCell cell = table::parse_cell(name);
    if (cell.type == table::CellType::date && !cell.is_ambiguous)
      lookup.instants.emplace(std::round(cell.value * LevelLookup::milliseconds_per_day),
                              name_index);
    const std::optional<bool> boolean = table::parse_yes_no(name);
    if (cell.type != table::CellType::number && cell.type != table::CellType::boolean && !boolean)
      continue;
    const double number = boolean ? static_cast<double>(*boolean) : cell.value;
    if (const auto level =
            index.find(format_class_label(number), {number, table::CellType::number}))
      lookup.numeric.emplace(number, *level);
  }
  // A database widens a float32 cell such as 0.1 before it compares it.
  for (const auto& [number, level] : std::map(lookup.numeric)) {
    if (number != std::floor(number)) lookup.numeric.emplace(static_cast<float>(number), level);
  }
  return lookup;
}

MissingLookup build_missing_lookup(const Column& column, const table::MissingValues& values,
                                   std::span<const std::string> entries) {
  MissingLookup lookup{{table::default_missing_values.begin(), table::default_missing_values.end()},
                       {values.numbers.begin(), values.numbers.end()},
                       {values.days.begin(), values.days.end()}};
  if (table::has_na_label(column.levels)) lookup.tokens.erase("na");
  // A model of format 4 or earlier has no level weights, and treated spreadsheet errors as levels.
  if (column.is_quantity() || !column.level_weights.empty()) {
    for (const std::string_view error : table::spreadsheet_errors) lookup.tokens.emplace(error);
  }
  for (const std::string& token : values.texts) {
    lookup.tokens.insert(token);
    if (column.is_quantity()) lookup.tokens.insert_range(list_retyped_spellings(token, column));
  }
  // The tokens in `values` are Unicode-normalized, so a non-ASCII one is also added in its original
  // spelling.
  for (const std::string& entry : entries) {
    for (const auto part : entry | std::views::split(',')) {
      const std::string_view value(part);
      for (const std::string_view token : {value, value.substr(value.find('=') + 1)}) {
        if (std::ranges::contains(values.texts, normalize_text(token)))
          lookup.tokens.insert(make_token_key(token));
      }
    }
  }
  return lookup;
}

}  // namespace gradfit::exporting
