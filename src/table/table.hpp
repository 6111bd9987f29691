#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/dropped_rows.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/thread_pool.hpp"
#include "formula/formula.hpp"
#include "gradfit/column.hpp"
#include "gradfit/data.hpp"
#include "table/tokens.hpp"

namespace gradfit::table {

/// A column that is retained from the sources.
struct Field {
  std::string name;
  bool is_category = false;            ///< Set by an option or by the model.
  bool is_dictionary_encoded = false;  ///< In Arrow. It makes even numbers categorical.
  bool keeps_text = false;             ///< Whether even plain numbers are stored as tokens.
  bool is_unnamed = false;
  bool is_selected = false;    ///< Named by `Options::features` or by a formula.
  bool needs_numbers = false;  ///< Whether a formula computes with its values.
  bool is_numeric = false;     ///< Named by `Options::numeric`.
  /// Indices into the table's tokens, ascending. The same text may have several tokens, from
  /// different chunks.
  std::vector<std::uint32_t> token_indices = {};
  /// The number of cells that are tokens, by the type with which the token was parsed.
  std::array<std::size_t, cell_type_count> token_cell_counts = {};

  /// Whether the column is excluded if it is inferred to be free text or an identifier.
  [[nodiscard]] bool can_be_excluded() const { return !is_category && !is_selected && !is_numeric; }
  [[nodiscard]] std::size_t count_token_cells(CellType type) const {
    return token_cell_counts[static_cast<std::size_t>(type)];
  }
};

/// The rows of a table that come from one source, and that source's format.
struct SourceRange {
  std::string name;
  std::size_t source_index = 0;  ///< Among the sources of the complete table.
  std::size_t first_row = 0;
  std::size_t first_token = 0;
  bool has_header = true;
  std::size_t column_count = 0;                     ///< Set only for delimited text.
  std::vector<std::size_t> column_indices = {};     ///< Per field. Empty for LIBSVM.
  std::vector<std::size_t> plain_cell_counts = {};  ///< Per field, the cells that are not tokens.

  char separator = 0;                           ///< 0 if the source is not delimited text.
  std::optional<char> decimal = {};             ///< If an option or the first rows determine it.
  std::vector<CellType> plain_cell_types = {};  ///< Per field. Only for Arrow.

  [[nodiscard]] CellType get_plain_cell_type(std::size_t field) const {
    return plain_cell_types.empty() ? CellType::number : plain_cell_types[field];
  }
};

/// Maps consecutive rows, starting at `first_row`, to consecutive lines, starting at `first_line`.
struct LineMapEntry {
  std::size_t first_row = 0;
  std::size_t first_line = 0;
};

/// The sizes of the table's buffers at the end of a chunk.
struct ChunkBoundary {
  std::size_t source_index = 0;
  std::size_t row_count = 0;
  std::size_t token_count = 0;
  std::size_t text_size = 0;
};

/// The CSR entries of consecutive rows. `row_ends` are relative to the chunk.
struct SparseChunk {
  std::vector<double> values;
  std::vector<std::int32_t> columns;
  std::vector<std::int32_t> row_ends;
};

/// The features of a LIBSVM file, in CSR form.
struct SparseRows {
  SparseRows() { row_starts.append(std::array<std::int32_t, 1>{}); }

  /// Appends the sparsity pattern of `chunk`, and overwrites its `row_ends`. The caller appends the
  /// values.
  void append_pattern(SparseChunk& chunk, const std::string& file_name);

  std::size_t column_count = 0;  ///< Set by `FeatureIndexMap::renumber_columns`.
  UninitializedBuffer<double> values;
  UninitializedBuffer<std::int32_t> columns;
  UninitializedBuffer<std::int32_t> row_starts;

  [[nodiscard]] Matrix make_matrix() const {
    return Matrix::csr(values.data(), columns.data(), row_starts.data(), row_starts.size() - 1,
                       column_count);
  }
};

/// Returns the indices of the `columns` of this `kind`.
std::vector<std::size_t> find_fields(std::span<const Column> columns, ColumnKind kind);

/// The metadata of a table.
struct Schema {
  /// Returns the formula's response if it is computed, and null if it is only the target.
  [[nodiscard]] const formula::Variable* get_computed_response() const {
    return formula && formula->response && formula->response->argument.size() > 1
               ? &*formula->response
               : nullptr;
  }

  std::string name;    ///< For messages.
  std::string format;  ///< A human-readable description of the file format.

  /// The `feature_field_count` candidate feature columns come first. `target`, `weight`, `offset`,
  /// `exposure` and `kept_fields` are indices into it.
  std::vector<Field> fields;
  std::size_t feature_field_count = 0;
  std::optional<std::size_t> target;
  std::optional<std::size_t> weight;
  std::optional<std::size_t> offset;
  std::optional<std::size_t> exposure;
  /// In a fit, at most one of these is set: to a feature field, or to the field after the above.
  std::optional<std::size_t> group;
  std::optional<std::size_t> split_by;
  std::vector<std::size_t> kept_fields;
  /// In a file with no header, the columns that `Options::features` excludes.
  std::vector<std::string> unselected_columns;
  /// With field indices as its column indices. For a fitted model, it has only the response. The
  /// fields of the response that have no other role follow the exposure.
  std::optional<formula::Formula> formula;

  std::size_t missing_target_count = 0;
  std::size_t empty_row_count = 0;  ///< Skipped rows that have only separators.
  /// The model's, or else that of the first source that determines it.
  std::optional<NumberStyle> number_style;
};

/// The cells of one or more sources, before type inference. See `tokens.hpp` for their encoding.
struct Table : Schema {
  std::size_t row_count = 0;
  UninitializedBuffer<double> cells;  ///< Row-major.
  UninitializedBuffer<Token> tokens;
  UninitializedBuffer<char> text;
  std::optional<SparseRows> sparse;

  std::vector<SourceRange> source_ranges;
  std::vector<LineMapEntry> line_map;

  std::vector<ChunkBoundary> chunk_boundaries;
  /// Called after each chunk. It may move all rows out, and add them to `spilled_row_count`.
  std::function<void(Table&)> spill_callback;
  /// If set, returns the largest size of the cells between two calls of `spill_callback`.
  std::function<std::size_t()> get_max_block_bytes;
  std::size_t spilled_row_count = 0;
  /// False for one of several segments, which has rows of only one source. A complete table needs
  /// no mergeable evidence, so a scan of it may stop once the outcome is known.
  bool is_complete = true;

  [[nodiscard]] double* get_row(std::size_t index) const {
    return cells.data() + index * fields.size();
  }
  [[nodiscard]] Token& get_token(std::size_t index) const { return tokens.data()[index]; }
  /// Returns the token that `cell`, which must not be a plain number, refers to.
  [[nodiscard]] Token& get_cell_token(double cell) const {
    return get_token(get_token_index(cell));
  }
  [[nodiscard]] std::string_view get_text(const Token& token) const {
    return {text.data() + token.offset, token.size};
  }
  /// Returns the type of the token in `cell`, or `CellType::number` for any plain cell.
  [[nodiscard]] CellType get_cell_type(double cell) const {
    return is_token(cell) ? get_cell_token(cell).parsed.type : CellType::number;
  }
  /// Returns the plain number in `cell`, or the value of its token.
  [[nodiscard]] double get_value(double cell) const {
    return is_token(cell) ? get_cell_token(cell).parsed.value : cell;
  }
  [[nodiscard]] double get_value(std::size_t row, std::size_t field) const {
    return get_value(get_row(row)[field]);
  }
  /// Returns the row indices of `source_range`, which must be an element of `source_ranges`.
  [[nodiscard]] auto get_rows(const SourceRange& source_range) const {
    const bool is_last = &source_range == &source_ranges.back();
    return std::views::iota(source_range.first_row,
                            is_last ? row_count : std::next(&source_range)->first_row);
  }
  /// Returns a view of the tokens at `indices`.
  [[nodiscard]] auto get_tokens(std::span<const std::uint32_t> indices) const {
    return indices |
           std::views::transform([this](auto index) -> Token& { return get_token(index); });
  }
  [[nodiscard]] auto get_tokens(std::size_t field) const {
    return get_tokens(fields[field].token_indices);
  }
  /// Returns the indices of the tokens that `field` has in an element of `source_ranges`.
  [[nodiscard]] std::span<const std::uint32_t> get_token_indices(const SourceRange& source_range,
                                                                 std::size_t field) const;

  /// Replaces the parsed value of `token`, and updates its field's `token_cell_counts`.
  void set_parsed_cell(Token& token, const ParsedCell& parsed);
  /// Subtracts one cell from the counts of `token` and of its field.
  void decrement_cell_count(Token& token);
  /// Records that the row at `row_index`, which follows all rows recorded so far, starts on `line`.
  void record_row_line(std::size_t row_index, std::size_t line);
  /// Removes the rows whose flag is set. The others keep their order and their line numbers.
  void remove_rows(const std::vector<bool>& is_removed);

  /// Appends `new_tokens`, whose offsets refer to `new_text`, and returns the index of the first.
  std::size_t append_tokens(std::span<const Token> new_tokens, std::string_view new_text);
  /// Calls `append_tokens` and `index_tokens` for the tokens of `dictionary`.
  std::size_t add_tokens(const Dictionary& dictionary);

  /// Adds the tokens in [`first_index`, `last_index`) to the `token_indices` and counts of their
  /// fields.
  void index_tokens(std::size_t first_index, std::size_t last_index);

  /// Returns `get_value` of each cell of `field`.
  [[nodiscard]] std::vector<double> read_values(std::size_t field, ThreadPool& thread_pool) const;

  /// Describes the column of `field` in one source, as in `column 3 ("age")`.
  [[nodiscard]] std::string format_column_location(const SourceRange& source_range,
                                                   std::size_t field) const;
  /// The file, line and column of a cell, as the start of an error message.
  [[nodiscard]] std::string format_cell_location(std::size_t row, std::size_t field) const;
  /// Returns the index of the first row that refers to `token`.
  [[nodiscard]] std::size_t find_first_row(const Token& token) const;
  /// Like `fail`, but starts the message with the cell's file, line and column.
  template <class... Arguments>
  [[noreturn]] void reject_cell(std::size_t row, std::size_t field,
                                DiagnosticPattern<Arguments...> pattern,
                                const Arguments&... arguments) const {
    fail("{}: {}", format_cell_location(row, field), make_diagnostic(pattern, arguments...));
  }
  /// Calls `reject_cell` for the first cell that refers to `token`.
  template <class... Arguments>
  [[noreturn]] void reject_token(const Token& token, DiagnosticPattern<Arguments...> pattern,
                                 const Arguments&... arguments) const {
    reject_cell(find_first_row(token), token.field, pattern, arguments...);
  }
};

}  // namespace gradfit::table
