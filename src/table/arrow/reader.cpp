#include "table/arrow/reader.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <ranges>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "table/arrow/cell_batch.hpp"
#include "table/arrow/shared_tokens.hpp"
#include "table/arrow/type.hpp"
#include "table/limits.hpp"
#include "table/parsed_chunk.hpp"
#include "table/roles.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Calls the `release` callback of an Arrow structure on destruction.
template <class ArrowStruct>
struct ArrowOwner : ArrowStruct {
  ArrowOwner() : ArrowStruct{} {}
  ~ArrowOwner() {
    if (this->release != nullptr) this->release(this);
  }
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
};

void check_status(int status, ArrowArrayStream& stream, const std::string& name) {
  if (status == 0) return;
  const char* cause = stream.get_last_error(&stream);
  fail("{}: its rows could not be read ({}); fix their source", name,
       make_printable(cause != nullptr ? cause : std::strerror(status)));
}

std::vector<std::string> read_column_names(const ArrowSchema& schema,
                                           const std::string& table_name) {
  if (std::string_view(schema.format) != "+s" || schema.n_children == 0)
    fail("{}: it has no columns; give a table, not a single array", table_name);
  if (static_cast<std::size_t>(schema.n_children) > max_column_count)
    fail("{}: {}", table_name, format_column_limit_error());
  std::vector<std::string> names;
  Dictionary seen;
  for (const ArrowSchema* child : std::span(schema.children, schema.n_children)) {
    std::string name(trim(child->name != nullptr ? child->name : ""));
    if (name.empty()) name = make_default_column_name(names.size());
    if (!is_utf8(name) || !seen.add_name(name))
      fail("{}: the name {} is used twice, or is not UTF-8; rename it", table_name, quote(name));
    names.push_back(std::move(name));
  }
  return names;
}

/// Appends Arrow record batches with one schema to a table.
class BatchReader {
 public:
  BatchReader(const ArrowSchema& schema, const Options& options, const ReadSpec& spec, Table& table)
      : table_(table) {
    SourceRange& source_range = table.source_ranges.back();
    assign_roles(read_column_names(schema, source_range.name), options, spec, table);
    missing_ = resolve_missing_values(options, table);
    for (std::size_t field = 0; field < table.fields.size(); ++field) {
      const ArrowType& type =
          types_.emplace_back(*schema.children[source_range.column_indices[field]]);
      if (!type.is_readable()) {
        fail(
            "{}, {}: it holds lists, structures, bytes, intervals or another type that is not "
            "read; convert it, or exclude it with @ignore",
            source_range.name, table.format_column_location(source_range, field));
      }
      source_range.plain_cell_types.push_back(
          type.get_cell_type() == CellType::text ? CellType::number : type.get_cell_type());
      table.fields[field].is_dictionary_encoded |= type.is_dictionary();
    }
  }

  void read_batch(const ArrowArray& batch, ThreadPool& thread_pool) {
    constexpr std::int64_t max_block_row_count = 1 << 30;  // A token's cell count has 32 bits.
    std::int64_t block_row_count = max_block_row_count;
    if (batch.length > get_chunk_row_count() && table_.get_max_block_bytes)
      block_row_count = std::max<std::int64_t>(
          get_chunk_row_count(),
          static_cast<std::int64_t>(table_.get_max_block_bytes() / sizeof(double) / types_.size()));
    for (std::int64_t first = 0; first < batch.length; first += block_row_count)
      read_block(batch, first, std::min(block_row_count, batch.length - first), thread_pool);
  }

 private:
  [[nodiscard]] std::int64_t get_chunk_row_count() const {
    constexpr std::int64_t cells_per_chunk = 1 << 16;  // A chunk fits in one core's L2 cache.
    return cells_per_chunk / std::ssize(types_) + 1;
  }

  [[nodiscard]] const ArrowArray& get_array(const ArrowArray& batch, std::size_t field) const {
    return *batch.children[table_.source_ranges.back().column_indices[field]];
  }

  [[nodiscard]] bool has_numbers(std::size_t field) const {
    return types_[field].get_cell_type() != CellType::text && !table_.fields[field].keeps_text;
  }

  /// Reads `row_count` rows from `first_row` of `batch` directly into the table's cells.
  void read_block(const ArrowArray& batch, std::int64_t first_row, std::int64_t row_count,
                  ThreadPool& thread_pool) {
    const std::size_t first_shared_token = table_.tokens.size();
    share_tokens(batch, first_row, row_count, thread_pool);
    const std::size_t first_token = table_.tokens.size();
    const std::span<double> cells = table_.cells.extend_uninitialized(row_count * types_.size());
    const auto read_chunk = [&](std::size_t index) {
      const std::int64_t offset = static_cast<std::int64_t>(index) * get_chunk_row_count();
      ParsedChunk chunk;
      chunk.line_count = std::min(get_chunk_row_count(), row_count - offset);
      chunk.cells_in_table =
          cells.subspan(offset * types_.size(), chunk.line_count * types_.size());
      chunk.first_token = first_token;
      read_rows(batch, first_row + offset, chunk);
      return chunk;
    };
    thread_pool.map_ordered((row_count - 1) / get_chunk_row_count() + 1, read_chunk,
                            [&](ParsedChunk chunk) {
                              append_chunk(chunk, next_row_, thread_pool, table_);
                              next_row_ += chunk.line_count;
                            });
    table_.index_tokens(first_shared_token, first_token);
    for (std::size_t index = first_shared_token; index < first_token; ++index) {
      const Token& token = table_.get_token(index);
      table_.source_ranges.back().plain_cell_counts[token.field] -= token.cell_count;
    }
    end_block(table_);
  }

  /// Sets `shared_tokens_` for a block, and appends them to the table.
  void share_tokens(const ArrowArray& batch, std::int64_t first_row, std::int64_t row_count,
                    ThreadPool& thread_pool) {
    std::vector<std::size_t> fields;
    shared_tokens_ = std::vector<std::optional<SharedTokens>>(types_.size());
    // A chunk needs its own tokens of the target, to drop the rows where it is missing.
    for (std::size_t field = 0; field < types_.size() && batch.null_count == 0; ++field) {
      if (types_[field].is_dictionary() && field != table_.target &&
          is_worth_indexing(types_[field].get_key_count(get_array(batch, field)), row_count))
        fields.push_back(field);
    }
    // Sharing saves nothing within one chunk of few rows, and would start threads.
    constexpr std::int64_t min_shared_row_count = 64;
    if (fields.empty() || row_count < min_shared_row_count) return;
    thread_pool.for_each(fields.size(), [&](std::size_t k) {
      const SharedTokens& tokens = shared_tokens_[fields[k]].emplace(
          types_[fields[k]], get_array(batch, fields[k]), batch.offset + first_row, row_count);
      check_cell_size(tokens.get_max_text_size(), fields[k]);
    });
    for (const std::size_t field : fields)
      shared_tokens_[field].value().append_to(table_, field, missing_.get_values(field),
                                              thread_pool);
  }

  /// Whether an array with an entry per key costs little compared with reading `row_count` rows.
  static bool is_worth_indexing(std::int64_t key_count, std::int64_t row_count) {
    return key_count <= 4 * row_count;
  }

  /// Fills `chunk`, which starts at `first_row` of `batch`.
  void read_rows(const ArrowArray& batch, std::int64_t first_row, ParsedChunk& chunk) const {
    const std::size_t field_count = types_.size();
    const auto row_count = static_cast<std::int64_t>(chunk.line_count);
    chunk.row_lines.assign_range(std::views::iota(0U, static_cast<std::uint32_t>(row_count)));
    // These rows stay in L1 while each column is written, unless they are very wide.
    const std::int64_t tile_row_count = std::max<std::int64_t>(64, 2048 / std::ssize(types_));
    std::vector<bool> is_finite(field_count, true);
    for (std::int64_t row = 0; row < row_count; row += tile_row_count) {
      const std::int64_t count = std::min(tile_row_count, row_count - row);
      const std::int64_t index = batch.offset + first_row + row;
      for (std::size_t field = 0; field < field_count; ++field) {
        double* out = &chunk.cells_in_table[row * field_count + field];
        if (const std::optional<SharedTokens>& tokens = shared_tokens_[field]) {
          tokens->write_cells(index, count, out, field_count);
        } else if (has_numbers(field) && !types_[field].read_numbers(get_array(batch, field), index,
                                                                     count, out, field_count)) {
          is_finite[field] = false;
        }
      }
    }
    for (std::size_t field = 0; field < field_count; ++field) {
      const bool has_nulls = batch.null_count != 0 || get_array(batch, field).null_count != 0;
      if (!shared_tokens_[field] &&
          (has_nulls || !has_numbers(field) || !is_finite[field] || field == table_.group))
        intern_column(batch, first_row, field, chunk);
    }
    finish_chunk(chunk, table_, missing_);
  }

  /// Sets the cells of `field` that are not finite numbers to tokens of `chunk`, and also the
  /// identifiers of groups that a double may round.
  void intern_column(const ArrowArray& batch, std::int64_t first_row, std::size_t field,
                     ParsedChunk& chunk) const {
    const ArrowArray& array = get_array(batch, field);
    const ArrowType& type = types_[field];
    const bool has_null_rows = batch.null_count != 0;
    const bool is_text = !has_numbers(field);
    const bool is_group = field == table_.group;
    const auto row_count = static_cast<std::int64_t>(chunk.line_count);

    std::vector<double> cell_by_key(
        is_worth_indexing(type.get_key_count(array), row_count) ? type.get_key_count(array) : 0);
    std::string scratch;
    for (std::int64_t row = 0; row < row_count; ++row) {
      const std::int64_t index = batch.offset + first_row + row;
      // In a null row, the values of the child arrays are undefined.
      const bool is_null =
          (has_null_rows && is_marked_null(batch, first_row + row)) || type.is_null(array, index);
      double& cell = chunk.cells_in_table[row * types_.size() + field];
      if (!is_text && !is_null && std::isfinite(cell) &&
          !(is_group && may_be_rounded_integer(cell)))
        continue;
      double* cached_cell =
          cell_by_key.empty() || is_null ? nullptr : &cell_by_key.at(type.read_key(array, index));
      if (cached_cell != nullptr && is_token(*cached_cell)) {
        ++chunk.dictionary.tokens[get_token_index(cell = *cached_cell) - chunk.first_token]
              .cell_count;
        continue;
      }
      cell = intern_cell(is_null ? "" : trim(type.read_text(array, index, scratch)), field, chunk);
      if (cached_cell != nullptr) *cached_cell = cell;
    }
  }

  void check_cell_size(std::size_t size, std::size_t field) const {
    if (size > max_line_bytes) {
      const SourceRange& source_range = table_.source_ranges.back();
      fail("{}, {}: a cell is longer than the limit of {} MiB; exclude the column with @ignore",
           source_range.name, table_.format_column_location(source_range, field),
           max_line_bytes >> 20);
    }
  }

  double intern_cell(std::string_view text, std::size_t field, ParsedChunk& chunk) const {
    check_cell_size(text.size(), field);
    const bool is_categorical = types_[field].is_dictionary() || table_.fields[field].is_category;
    return is_categorical ? chunk.intern_text_token(field, text) : chunk.intern_token(field, text);
  }

  Table& table_;
  ColumnMissingValues missing_;
  std::vector<ArrowType> types_;
  std::vector<std::optional<SharedTokens>> shared_tokens_;  ///< By field, for the current block.
  std::size_t next_row_ = 1;
};

}  // namespace

void read_cells(std::span<const CellColumn> columns, const Options& options, const ReadSpec& spec,
                ThreadPool& thread_pool, Table& table) {
  const CellBatch batch(columns, table.source_ranges.back().name);
  BatchReader(batch.get_schema(), options, spec, table).read_batch(batch.get_array(), thread_pool);
}

void read_arrow(ArrowArrayStream& stream, const Options& options, const ReadSpec& spec,
                ThreadPool& thread_pool, Table& table) {
  const std::string& name = table.source_ranges.back().name;
  if (stream.release == nullptr) fail("{}: its stream was released; give a new one", name);
  ArrowOwner<ArrowSchema> schema;
  check_status(stream.get_schema(&stream, &schema), stream, name);
  BatchReader reader(schema, options, spec, table);
  while (true) {
    thread_pool.check_interrupt();
    ArrowOwner<ArrowArray> batch;
    check_status(stream.get_next(&stream, &batch), stream, name);
    if (batch.release == nullptr) return;
    reader.read_batch(batch, thread_pool);
  }
}

}  // namespace gradfit::table
