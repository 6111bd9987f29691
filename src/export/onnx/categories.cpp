// ONNX's only case conversion, `StringNormalizer`, depends on the locales that are installed. So
// the graph trims a cell and looks it up in a table that lists the common spellings of each level.

#include "export/onnx/categories.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/text.hpp"
#include "export/literals.hpp"
#include "table/columns/levels.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::exporting::onnx {
namespace {

/// Appends `text` to `spellings`: unchanged, and in ASCII lower, upper, sentence and title case.
void append_case_variants(const std::string& text, Strings& spellings) {
  const auto is_lower = [](char character) { return character >= 'a' && character <= 'z'; };
  const std::string lower = to_ascii_lower(text);
  std::string upper = lower;
  std::string sentence = lower;
  std::string title = lower;
  for (std::size_t k = 0; k < lower.size(); ++k) {
    if (!is_lower(lower[k])) continue;
    upper[k] = static_cast<char>(lower[k] - 'a' + 'A');
    if (k == 0) sentence[k] = upper[k];
    if (k == 0 || !(is_lower(lower[k - 1]) || is_continuation_byte(lower[k - 1])))
      title[k] = upper[k];
  }
  const std::size_t first = spellings.size();
  for (const std::string& variant : {text, lower, upper, sentence, title}) {
    if (!std::ranges::contains(std::span(spellings).subspan(first), variant))
      spellings.push_back(variant);
  }
}

/// Returns distinct strings that may denote a level of `export_column` or a missing value.
Strings list_candidate_spellings(const ExportColumn& export_column,
                                 std::span<const std::string> missing_entries) {
  const auto& [exact, normalized, numeric, instants] = export_column.levels;
  Strings spellings{"NaN", "NaT"};
  const auto append_texts = [&](const auto& texts) {
    for (const std::string& text : texts) {
      append_case_variants(text, spellings);
      if (const std::string_view trimmed = trim(text); trimmed != text)
        append_case_variants(std::string(trimmed), spellings);
    }
  };
  const auto append_numbers = [&](const auto& numbers) {
    for (const double number : numbers) {
      spellings.push_back(format_class_label(number));
      spellings.push_back(format_class_label(number) + ".0");
    }
  };
  append_texts(export_column.column.levels);
  append_texts(export_column.column.aliases | std::views::transform(&LevelAlias::text));
  append_texts(exact | std::views::keys);
  append_texts(normalized | std::views::keys);
  append_texts(export_column.missing.tokens);
  append_numbers(numeric | std::views::keys);
  append_numbers(export_column.missing.numbers);
  for (const std::string& level : export_column.column.levels) spellings.push_back(level + '.');
  // `MissingLookup::tokens` does not preserve the letter case of the option's values.
  for (const std::string& entry : missing_entries) {
    for (const auto part : entry | std::views::split(',')) {
      const std::string_view value(part);
      spellings.emplace_back(trim(value));
      spellings.emplace_back(trim(value.substr(value.find('=') + 1)));
    }
  }
  std::ranges::sort(spellings);
  spellings.erase(std::ranges::unique(spellings).begin(), spellings.end());
  return spellings;
}

/// The attributes of a `LabelEncoder` node.
struct LookupTable {
  Strings keys;
  Integers indices;
};

std::string add_lookup(Graph& graph, const std::string& cells, LookupTable lookup_table,
                       std::int64_t default_index) {
  return graph.add_node("LabelEncoder", {cells},
                        {{"keys_strings", std::move(lookup_table.keys)},
                         {"values_int64s", std::move(lookup_table.indices)},
                         {"default_int64", default_index}});
}

}  // namespace

std::string add_level_indices(Graph& graph, const std::string& cells,
                              const ExportColumn& export_column,
                              std::span<const std::string> missing_entries) {
  const MissingLookup& missing = export_column.missing;
  const std::int64_t missing_index = std::ssize(export_column.column.levels);
  const std::int64_t unseen_index = missing_index + 1;
  table::LevelIndex level_index(export_column.column.levels);
  const auto find_index = [&](std::string_view text) {
    const std::string trimmed(trim_characters(text, whitespace_characters));
    const table::ParsedCell cell = table::parse_cell(trimmed);
    if (missing.tokens.contains(to_ascii_lower(trimmed)) ||
        (cell.type == table::CellType::number && missing.numbers.contains(cell.value)))
      return missing_index;
    return static_cast<std::int64_t>(level_index.find(text, cell).value_or(unseen_index));
  };

  LookupTable trimmed_table;
  LookupTable padded_table;  // The spellings whose level depends on their surrounding spaces.
  for (std::string& spelling : list_candidate_spellings(export_column, missing_entries)) {
    const std::int64_t index = find_index(spelling);
    const std::string_view trimmed = trim_characters(spelling, " ");
    const bool is_padded = trimmed != spelling;
    if (index == unseen_index || (is_padded && index == find_index(trimmed))) continue;
    LookupTable& lookup_table = is_padded ? padded_table : trimmed_table;
    lookup_table.keys.push_back(std::move(spelling));
    lookup_table.indices.push_back(index);
  }

  // With no splits, `StringSplit` only trims. Its shape is [N, 1], or [N, 0] if all cells are
  // blank.
  const std::string trimmed_cells = graph.add_node("StringSplit", {cells}, {{"maxsplit", 0}});
  const std::string index_matrix = graph.add_node(
      "Pad", {add_lookup(graph, trimmed_cells, std::move(trimmed_table), unseen_index),
              graph.add_integers({0, 0, 0, 1}, {4}), graph.add_integer(missing_index)});
  std::string indices =
      graph.add_node("Gather", {index_matrix, graph.add_integer(0)}, {{"axis", 1}});
  if (padded_table.keys.empty()) return indices;
  const std::string padded_indices =
      add_lookup(graph, cells, std::move(padded_table), unseen_index);
  return graph.add_node(
      "Where", {graph.add_node("Equal", {padded_indices, graph.add_integer(unseen_index)}), indices,
                padded_indices});
}

}  // namespace gradfit::exporting::onnx
