#include "table/csv/layout.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "table/csv/cell_scanner.hpp"
#include "table/csv/header.hpp"
#include "table/limits.hpp"
#include "table/roles.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::table {
namespace {

struct Separator {
  char character;
  std::string_view name;
};

/// In order of priority for ties, because commas and spaces also occur inside numbers and names.
constexpr std::array<Separator, 5> separators{
    {{'\t', "tab"}, {';', "semicolon"}, {'|', "bar"}, {',', "comma"}, {' ', "space"}}};

/// Scores the `records` that one separator produces. The score is higher if they have equal cell
/// counts, and if their cells are values or at least contain no other separator.
double score_separator(std::span<const Record> records) {
  const std::size_t column_count = find_modal_cell_count(records);
  double score = 0;
  for (const Record& record : records) {
    if (record.cells.size() != column_count || column_count < 2) continue;
    double cell_score = 0;
    for (const std::string& cell : record.cells)
      cell_score += is_value(cell) ? 1 : cell.empty() || contains_separator(cell) ? 0 : 0.5;
    score += 1 + cell_score / static_cast<double>(std::max(1UZ, record.count_non_empty()));
  }
  return score;
}

/// Returns the separator from `options`, or else the one with the highest score.
char choose_separator(std::string_view first_lines, const Options& options,
                      std::span<const std::string> known_names) {
  if (options.separator) {
    for (const auto& [character, name] : separators) {
      if (*options.separator == name || *options.separator == std::string(1, character))
        return character;
    }
    fail("@separator needs one of , ; | tab space, not {}", quote(*options.separator));
  }
  // A single column has no separator, even if its name or its numbers contain such a character.
  const std::string_view first_line = first_lines.substr(0, first_lines.find_first_of("\r\n"));
  if (known_names.size() == 1 && !parse_plain_number(known_names[0]) &&
      normalize_column_name(first_line) == normalize_column_name(known_names[0]) &&
      !first_line.contains('\t'))
    return '\t';
  const bool has_decimal_commas = options.decimal == "," && !first_lines.contains('"');
  char best = has_decimal_commas ? ';' : ',';
  double best_score = 0;
  for (const auto& [character, name] : separators) {
    if (!first_lines.contains(character) || (character == ',' && has_decimal_commas)) continue;
    const double score = score_separator(read_first_records(first_lines, character));
    if (score > best_score) {
      best = character;
      best_score = score;
    }
  }
  return best;
}

}  // namespace

std::string Layout::format_description() const {
  const auto* const found = std::ranges::find(separators, separator, &Separator::character);
  std::string description =
      fmt::format("{}-separated, {} header", found->name, has_header ? "with a" : "no");
  if (title_line_count > 0)
    description += fmt::format(", {} skipped", format_count(title_line_count, "title line"));
  return description;
}

Layout detect_layout(std::string_view first_lines, const Options& options,
                     std::span<const std::string> known_names, const std::string& file_name) {
  Layout layout;
  layout.separator = choose_separator(first_lines, options, known_names);
  const std::vector<Record> all_records = read_first_records(first_lines, layout.separator);
  if (!all_records.empty() && all_records.back().cells.size() > max_column_count)
    fail("{}, line {}: {}", file_name, all_records.back().line, format_column_limit_error());
  layout.title_line_count = options.header == false ? 0 : count_title_records(all_records);
  std::span<const Record> records = std::span(all_records).subspan(layout.title_line_count);
  if (records.empty()) return layout;
  if (records.front().cells.empty())
    fail("{}, line {}: {}", file_name, records.front().line, unclosed_quote_message);

  layout.has_header =
      options.header ? *options.header : detect_header(records, known_names, file_name);
  // Without a header, a short line that starts with a value may be a data row.
  for (const Record& title :
       std::span(all_records).first(layout.has_header ? 0 : layout.title_line_count)) {
    if (!is_value(title.cells[0])) continue;
    fail(
        "{}, line {}: the line may be a title or a row that lacks cells; delete it, or add the "
        "cells",
        file_name, title.line);
  }
  const Record* header = layout.has_header ? &records.front() : nullptr;
  records = records.subspan(layout.has_header ? 1 : 0);
  layout.names = make_column_names(header, records, layout.is_unnamed, file_name);
  if (header != nullptr && !records.empty() && records.front().line == header->line + 1)
    layout.header_line =
        first_lines.substr(header->offset, records.front().offset - header->offset);
  layout.rows.assign(records.begin(), records.end());
  return layout;
}

std::optional<char> detect_decimal_separator(const Layout& layout, const Options& options) {
  if (options.decimal) return options.decimal->front();
  std::size_t point_votes = 0;
  std::size_t comma_votes = 0;
  for (std::size_t j = 0; j < layout.names.size(); ++j) {
    std::array<std::size_t, 2> column_votes{};
    bool has_text = false;
    for (const std::string& cell : get_column_cells(layout.rows, j)) {
      if (parse_plain_number(cell, no_decimal_separator)) continue;
      const ParsedCell parsed = parse_cell(cell);
      has_text |= parsed.type > CellType::number;
      if (parsed.has_interpretation(decimal_point) != parsed.has_interpretation(decimal_comma))
        ++column_votes[parsed.has_interpretation(decimal_point) ? decimal_point : decimal_comma];
    }
    point_votes += has_text ? 0 : column_votes[decimal_point];
    comma_votes += has_text ? 0 : column_votes[decimal_comma];
  }
  if (point_votes + comma_votes == 0) return std::nullopt;
  return comma_votes > point_votes ? ',' : '.';
}

}  // namespace gradfit::table
