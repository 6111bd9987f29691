#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/thread_pool.hpp"
#include "table/parse_error.hpp"
#include "table/table.hpp"
#include "table/text_source.hpp"
#include "table/values/missing_option.hpp"

namespace gradfit::table {

/// The rows parsed from one chunk of a source.
struct ParsedChunk {
  std::size_t line_count = 0;            ///< Lines consumed so far.
  std::vector<std::uint32_t> row_lines;  ///< Each row's first line in the chunk, 0-based.
  std::size_t empty_row_count = 0;
  std::size_t missing_target_count = 0;
  std::vector<double> cells;
  /// If not empty, replaces `cells`. It is storage of the table, at or after the table's last row.
  std::span<double> cells_in_table;
  Dictionary dictionary;
  /// A cell refers to the token of `dictionary` at its index minus this. A lower index refers to a
  /// token of the table, which several chunks share.
  std::size_t first_token = 0;
  std::vector<std::size_t> dropped_shared_tokens;  ///< One for each such cell of a dropped row.
  SparseChunk sparse;                              ///< The features of LIBSVM lines.
  std::optional<ParseError> error;                 ///< On the line after the first `line_count`.

  /// Counts one more cell with `text` in `field`, and returns the cell that refers to its token.
  double intern_token(std::size_t field, std::string_view text) {
    return make_token_cell(first_token + dictionary.add(field, text));
  }
  [[nodiscard]] std::span<double> get_cells() {
    return cells_in_table.empty() ? cells : cells_in_table;
  }
  /// Like `intern_token`, for a cell that the source marks as text, so that `NA` may be a label.
  double intern_text_token(std::size_t field, std::string_view text);
};

/// Resolves `Options::missing` for each field of `table`.
ColumnMissingValues resolve_missing_values(const Options& options, const Table& table,
                                           std::optional<char> decimal = {});

/// Parses the tokens of `chunk`, applies `missing`, and drops the rows with a missing target.
void finish_chunk(ParsedChunk& chunk, const Table& table, const ColumnMissingValues& missing);
/// Appends `chunk`, which starts on `first_line`, to `table`, and reports the progress.
void append_chunk(ParsedChunk& chunk, std::size_t first_line, const ThreadPool& thread_pool,
                  Table& table);

/// Marks the end of the chunks that share tokens, which lets `table` spill its rows.
void end_block(Table& table);

/// Parses a token's `text`. `is_marked_text` says that its source marks it as text, so that `NA`
/// may be a label.
ParsedCell parse_token(std::string_view text, bool is_marked_text, const MissingValues& missing);

/// How to split a text source into chunks and parse them.
struct ChunkFormat {
  std::size_t first_line = 1;
  TextSource::BoundaryFinder find_boundary;
  /// Fills a chunk from its text. May throw `ParseError`.
  std::function<void(std::string_view, ParsedChunk&)> parse;
};

/// Parses the rest of `source` in parallel, and appends the chunks to `table` in file order.
void read_chunks(TextSource& source, const ChunkFormat& format, const ColumnMissingValues& missing,
                 ThreadPool& thread_pool, Table& table);

}  // namespace gradfit::table
