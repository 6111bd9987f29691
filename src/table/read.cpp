#include "table/read.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "table/arrow/reader.hpp"
#include "table/csv/reader.hpp"
#include "table/libsvm.hpp"
#include "table/text_source.hpp"

namespace gradfit::table {
namespace {

/// Throws `Error` if LIBSVM files are mixed with other sources.
void check_same_format(bool is_libsvm, const Table& table) {
  if (table.source_ranges.size() > 1 && is_libsvm != table.sparse.has_value())
    fail("{}: tables and LIBSVM files cannot be read together; give one kind",
         table.source_ranges.back().name);
}

std::string read_text_source(const Source& source, Options options, const ReadSpec& spec,
                             ThreadPool& thread_pool, Table& table) {
  if (!source.converted_from.empty()) {
    options.separator = ",";
    options.encoding.reset();
  }
  TextSource text(source, options.encoding, thread_pool);
  const bool has_csv_option = options.separator || options.header || options.decimal;
  const bool is_libsvm = !has_csv_option && looks_like_libsvm(text.peek_first_lines());
  check_same_format(is_libsvm, table);
  return (is_libsvm ? read_libsvm : read_csv)(text, options, spec, thread_pool, table);
}

/// Appends the rows of `source` to `table`. Returns a human-readable description of the format.
std::string read_source(const Source& source, const Options& options, const ReadSpec& spec,
                        ThreadPool& thread_pool, Table& table) {
  if (options.sheet && source.converted_from.empty())
    fail("{}: @sheet applies only to workbooks, and this is not one; drop it", source.name);
  if (std::holds_alternative<std::filesystem::path>(source.content) ||
      std::holds_alternative<std::string_view>(source.content))
    return read_text_source(source, options, spec, thread_pool, table);
  check_same_format(false, table);
  if (const auto* columns = std::get_if<std::span<const CellColumn>>(&source.content)) {
    read_cells(*columns, options, spec, thread_pool, table);
    return "cells";
  }
  const auto* open_stream = std::get_if<ArrowStreamOpener>(&source.content);
  const std::shared_ptr<ArrowArrayStream> opened =
      open_stream != nullptr ? (*open_stream)() : nullptr;
  read_arrow(opened ? *opened : *std::get<ArrowArrayStream*>(source.content), options, spec,
             thread_pool, table);
  return "Arrow";
}

}  // namespace

void check_utf8(const Table& table) {
  const auto is_valid_utf8 = [](const Field& field) {
    return field.count_token_cells(CellType::undecodable) == 0;
  };
  if (std::ranges::all_of(table.fields, is_valid_utf8)) return;
  for (const Token& token : table.tokens.as_span()) {
    if (token.parsed.type == CellType::undecodable && token.cell_count > 0)
      table.reject_token(token, "{}", explain_invalid_utf8());
  }
}

void check_has_rows(const Schema& schema, std::size_t row_count) {
  if (row_count > 0) return;
  if (schema.missing_target_count > 0) {
    fail("{}: the target {} has no value on any row; choose another column with @target",
         schema.name, quote(schema.fields[schema.target.value_or(0)].name));
  }
  fail("{}: there are no rows of data; check that it is the right file", schema.name);
}

Table read_table(std::span<const Source> sources, const Options& options, const ReadSpec& spec,
                 ThreadPool& thread_pool, Segments* segments) {
  if (sources.empty()) fail("there is no data; give a file or a table");
  thread_pool.report_progress({Progress::Stage::reading});
  Table table;
  table.name = sources.front().name;
  if (sources.size() > 1) table.name += " and " + format_count(sources.size() - 1, "more file");
  if (segments != nullptr) {
    table.spill_callback = [segments](Table& current) { segments->spill_if_needed(current); };
    table.get_max_block_bytes = [segments] { return segments->get_max_block_bytes(); };
  }
  for (const Source& source : sources) {
    table.source_ranges.push_back(
        {source.name, table.source_ranges.size(), table.row_count, table.tokens.size()});
    const std::string format = read_source(source, options, spec, thread_pool, table);
    if (table.format.empty())
      table.format = source.converted_from.empty() ? format : source.converted_from;
  }
  for (SourceRange& source_range : table.source_ranges)
    source_range.plain_cell_counts.resize(table.fields.size());
  table.spill_callback = {};
  table.get_max_block_bytes = {};
  if (segments != nullptr) segments->spill_remaining_rows(table);
  return table;
}

}  // namespace gradfit::table
