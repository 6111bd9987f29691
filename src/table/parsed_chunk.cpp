#include "table/parsed_chunk.hpp"

#include <algorithm>
#include <optional>
#include <ranges>

#include "table/limits.hpp"

namespace gradfit::table {
namespace {

/// Set in `Token::field` until `finish_chunk`, to distinguish a quoted `NA` from an unquoted one.
constexpr std::uint32_t text_flag = 1U << 31U;

/// False for a missing value that may be restored as a label. If it is not, its row is dropped
/// later.
bool is_missing_target(const Dictionary& dictionary, const Token& token) {
  return token.parsed.type == CellType::missing && !token.parsed.may_be_label &&
         !is_spreadsheet_error(dictionary.get_text(token));
}

void drop_rows_without_target(ParsedChunk& chunk, std::size_t field_count, std::size_t target) {
  const std::span<Token> tokens = chunk.dictionary.tokens;
  const std::span<double> all_cells = chunk.get_cells();
  std::size_t kept_count = 0;
  for (std::size_t row = 0; row < chunk.row_lines.size(); ++row) {
    const auto cells = all_cells.subspan(row * field_count, field_count);
    if (is_token(cells[target]) &&
        is_missing_target(chunk.dictionary,
                          tokens[get_token_index(cells[target]) - chunk.first_token])) {
      for (const double cell : cells | std::views::filter(is_token)) {
        if (const std::size_t index = get_token_index(cell); index < chunk.first_token) {
          chunk.dropped_shared_tokens.push_back(index);
        } else {
          --tokens[index - chunk.first_token].cell_count;
        }
      }
      ++chunk.missing_target_count;
      continue;
    }
    if (kept_count < row) std::ranges::copy(cells, &all_cells[kept_count * field_count]);
    chunk.row_lines[kept_count++] = chunk.row_lines[row];
  }
  chunk.row_lines.resize(kept_count);
}

}  // namespace

double ParsedChunk::intern_text_token(std::size_t field, std::string_view text) {
  return intern_token(is_na(text) ? field | text_flag : field, text);
}

ColumnMissingValues resolve_missing_values(const Options& options, const Table& table,
                                           std::optional<char> decimal) {
  if (options.missing.empty()) return {};
  const std::vector names(std::from_range, table.fields | std::views::transform(&Field::name));
  return {options.missing, names, decimal};
}

ParsedCell parse_token(std::string_view text, bool is_marked_text, const MissingValues& missing) {
  ParsedCell parsed = parse_cell(text, missing);
  parsed.may_be_label =
      is_marked_text && is_na(text) && !std::ranges::contains(missing.texts, "na");
  return parsed;
}

void finish_chunk(ParsedChunk& chunk, const Table& table, const ColumnMissingValues& missing) {
  const std::span<double> cells = chunk.get_cells();
  for (const auto& [field, values] : missing.by_column) {
    const bool has_dates = table.source_ranges.back().get_plain_cell_type(field) == CellType::date;
    for (std::size_t index = field; index < cells.size(); index += table.fields.size()) {
      double& cell = cells[index];
      if (has_dates ? values.has_date(cell) : values.has_number(cell))
        cell = chunk.intern_token(field, "");
    }
  }
  for (const double missing_number : missing.shared.numbers) {
    for (std::size_t index = 0; index < cells.size(); ++index) {
      if (cells[index] == missing_number)
        cells[index] = chunk.intern_token(index % table.fields.size(), "");
    }
  }
  bool has_missing_target = false;
  for (Token& token : chunk.dictionary.tokens) {
    const bool is_text = (token.field & text_flag) != 0;
    token.field &= ~text_flag;
    token.parsed =
        parse_token(chunk.dictionary.get_text(token), is_text, missing.get_values(token.field));
    has_missing_target |= token.field == table.target && is_missing_target(chunk.dictionary, token);
  }
  if (has_missing_target)
    drop_rows_without_target(chunk, table.fields.size(), table.target.value_or(0));
}

void append_chunk(ParsedChunk& chunk, std::size_t first_line, const ThreadPool& thread_pool,
                  Table& table) {
  if (table.sparse) {
    table.sparse->append_pattern(chunk.sparse, table.source_ranges.back().name);
    table.sparse->values.append(chunk.sparse.values);
  }
  std::vector<std::size_t>& plain_cell_counts = table.source_ranges.back().plain_cell_counts;
  plain_cell_counts.resize(table.fields.size());
  for (std::size_t& count : plain_cell_counts) count += chunk.row_lines.size();
  for (const Token& token : chunk.dictionary.tokens)
    plain_cell_counts[token.field] -= token.cell_count;
  for (const std::size_t index : chunk.dropped_shared_tokens) --table.get_token(index).cell_count;
  const std::span<double> cells =
      chunk.get_cells().first(chunk.row_lines.size() * table.fields.size());
  if (!chunk.dictionary.tokens.empty()) {
    const std::size_t index_change = table.add_tokens(chunk.dictionary) - chunk.first_token;
    for (double& cell : cells) {
      const bool is_own_token = is_token(cell) && get_token_index(cell) >= chunk.first_token;
      cell = std::bit_cast<double>(std::bit_cast<std::uint64_t>(cell) +
                                   (is_own_token ? index_change : 0));
    }
  }
  if (chunk.cells_in_table.empty()) {
    table.cells.append(cells);
  } else if (double* end = table.get_row(table.row_count); cells.data() != end) {
    std::ranges::copy(cells, end);
  }
  const std::span<const std::uint32_t> lines = chunk.row_lines;
  const bool are_consecutive = !lines.empty() && lines.back() - lines.front() + 1 == lines.size();
  for (std::size_t k = 0; k < (are_consecutive ? 1 : lines.size()); ++k)
    table.record_row_line(table.row_count + k, first_line + lines[k]);
  table.row_count += lines.size();
  table.empty_row_count += chunk.empty_row_count;
  table.missing_target_count += chunk.missing_target_count;
  thread_pool.report_progress(
      {Progress::Stage::reading,
       static_cast<std::int64_t>(table.spilled_row_count + table.row_count)});
}

void end_block(Table& table) {
  table.cells.truncate(table.row_count * table.fields.size());
  table.chunk_boundaries.push_back(
      {table.source_ranges.size() - 1, table.row_count, table.tokens.size(), table.text.size()});
  if (table.spill_callback) table.spill_callback(table);
}

void read_chunks(TextSource& source, const ChunkFormat& format, const ColumnMissingValues& missing,
                 ThreadPool& thread_pool, Table& table) {
  std::size_t line = format.first_line;
  const auto parse_chunk = [&](const std::string& text) {
    ParsedChunk chunk;
    try {
      if (text.empty()) throw ParseError("", "{}", format_line_limit_error());
      format.parse(text, chunk);
      finish_chunk(chunk, table, missing);
    } catch (const ParseError& error) {
      chunk.error = error;
    }
    return chunk;
  };
  const auto append_result = [&](ParsedChunk chunk) {
    if (chunk.error) chunk.error->throw_with_location(source.get_name(), line + chunk.line_count);
    append_chunk(chunk, line, thread_pool, table);
    end_block(table);
    line += chunk.line_count;
  };
  thread_pool.run_pipeline(
      source.has_ended() ? 1 : SIZE_MAX, [&] { return source.read_chunk(format.find_boundary); },
      parse_chunk, append_result);
}

}  // namespace gradfit::table
