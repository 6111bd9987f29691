#include "table/table.hpp"

#include <algorithm>
#include <iterator>
#include <limits>
#include <ranges>
#include <utility>

#include "core/rows.hpp"
#include "core/text.hpp"

namespace gradfit::table {

std::vector<std::size_t> find_fields(std::span<const Column> columns, ColumnKind kind) {
  const auto has_kind = [&](std::size_t field) { return columns[field].kind == kind; };
  return {std::from_range, std::views::iota(0UZ, columns.size()) | std::views::filter(has_kind)};
}

void SparseRows::append_pattern(SparseChunk& chunk, const std::string& file_name) {
  constexpr std::size_t max_entry_count = std::numeric_limits<std::int32_t>::max();
  if (columns.size() + chunk.columns.size() > max_entry_count)
    fail("{}: there are more than {} values; lower @memory, so that they are streamed", file_name,
         max_entry_count);
  for (std::int32_t& end : chunk.row_ends) end += static_cast<std::int32_t>(columns.size());
  row_starts.append(chunk.row_ends);
  columns.append(chunk.columns);
}

std::span<const std::uint32_t> Table::get_token_indices(const SourceRange& source_range,
                                                        std::size_t field) const {
  const std::vector<std::uint32_t>& indices = fields[field].token_indices;
  const std::size_t end = &source_range == &source_ranges.back()
                              ? tokens.size()
                              : std::next(&source_range)->first_token;
  return {std::ranges::lower_bound(indices, source_range.first_token),
          std::ranges::lower_bound(indices, end)};
}

std::size_t Table::append_tokens(std::span<const Token> new_tokens, std::string_view new_text) {
  const std::size_t first_index = tokens.size();
  if (first_index + new_tokens.size() > std::numeric_limits<std::uint32_t>::max())
    fail("{}: there are over four billion cells of text; use fewer rows",
         source_ranges.back().name);
  tokens.append(new_tokens);
  for (Token& token : tokens.as_span().subspan(first_index)) token.offset += text.size();
  text.append(new_text);
  return first_index;
}

std::size_t Table::add_tokens(const Dictionary& dictionary) {
  const std::size_t first_index = append_tokens(dictionary.tokens, dictionary.text);
  index_tokens(first_index, tokens.size());
  return first_index;
}

void Table::index_tokens(std::size_t first_index, std::size_t last_index) {
  for (std::size_t index = first_index; index < last_index; ++index) {
    const Token& token = get_token(index);
    if (token.cell_count == 0) continue;
    Field& field = fields[token.field];
    field.token_indices.push_back(index);
    field.token_cell_counts[std::to_underlying(token.parsed.type)] += token.cell_count;
  }
}

std::vector<double> Table::read_values(std::size_t field, ThreadPool& thread_pool) const {
  constexpr double cycles_per_row = 10;  // Each is in another cache line.
  std::vector<double> values;
  resize_large(values, row_count);
  const RowPartition chunks(row_count, cycles_per_row * static_cast<double>(row_count));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    for (std::size_t row = chunks[chunk].first, last = chunks[chunk].last; row < last; ++row)
      values[row] = get_value(row, field);
  });
  return values;
}

std::string Table::format_column_location(const SourceRange& source_range,
                                          std::size_t field) const {
  if (source_range.column_indices.empty()) return "label";
  const std::size_t column_number = source_range.column_indices[field] + 1;
  return source_range.has_header
             ? fmt::format("column {} ({})", column_number, quote(fields[field].name))
             : fmt::format("column {}", column_number);
}

void Table::set_parsed_cell(Token& token, const ParsedCell& parsed) {
  auto& counts = fields[token.field].token_cell_counts;
  counts[std::to_underlying(token.parsed.type)] -= token.cell_count;
  counts[std::to_underlying(parsed.type)] += token.cell_count;
  token.parsed = parsed;
}

void Table::decrement_cell_count(Token& token) {
  --token.cell_count;
  --fields[token.field].token_cell_counts[std::to_underlying(token.parsed.type)];
}

void Table::record_row_line(std::size_t row_index, std::size_t line) {
  if (line_map.empty() ||
      line - line_map.back().first_line != row_index - line_map.back().first_row)
    line_map.push_back({row_index, line});
}

void Table::remove_rows(const std::vector<bool>& is_removed) {
  const std::vector<LineMapEntry> old_line_map = std::exchange(line_map, {});
  auto entry = old_line_map.begin();
  std::size_t kept_count = 0;
  for (SourceRange& source_range : source_ranges) {
    const auto rows = get_rows(source_range);
    source_range.first_row = kept_count;
    for (const std::size_t index : rows) {
      while (std::next(entry) != old_line_map.end() && std::next(entry)->first_row <= index)
        ++entry;
      if (!is_removed[index]) {
        if (kept_count < index) std::copy_n(get_row(index), fields.size(), get_row(kept_count));
        record_row_line(kept_count++, entry->first_line + index - entry->first_row);
        continue;
      }
      for (std::size_t field = 0; field < fields.size(); ++field) {
        if (const double cell = get_row(index)[field]; is_token(cell)) {
          decrement_cell_count(get_cell_token(cell));
        } else {
          --source_range.plain_cell_counts[field];
        }
      }
    }
  }
  row_count = kept_count;
  cells.truncate(row_count * fields.size());
  for (Field& field : fields)
    std::erase_if(field.token_indices,
                  [&](std::size_t index) { return get_token(index).cell_count == 0; });
}

std::string Table::format_cell_location(std::size_t row, std::size_t field) const {
  const SourceRange& source_range =
      *std::prev(std::ranges::upper_bound(source_ranges, row, {}, &SourceRange::first_row));
  const LineMapEntry& entry =
      *std::prev(std::ranges::upper_bound(line_map, row, {}, &LineMapEntry::first_row));
  return fmt::format(
      "{}, {} {}, {}", source_range.name, source_range.plain_cell_types.empty() ? "line" : "row",
      entry.first_line + row - entry.first_row, format_column_location(source_range, field));
}

std::size_t Table::find_first_row(const Token& token) const {
  const auto has_token = [&](double cell) {
    return is_token(cell) && &get_cell_token(cell) == &token;
  };
  std::size_t row = 0;
  while (row + 1 < row_count && !has_token(get_row(row)[token.field])) ++row;
  return row;
}

}  // namespace gradfit::table
