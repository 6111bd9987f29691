#include "table/segments.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace gradfit::table {
namespace {

/// Returns the memory size of the rows before `boundary`.
std::size_t count_bytes_before(const Table& table, const ChunkBoundary& boundary) {
  const std::size_t entry_count =
      table.sparse ? table.sparse->row_starts.data()[boundary.row_count] : 0;
  return boundary.row_count * (table.fields.size() + 1) * sizeof(double) +
         boundary.token_count * sizeof(Token) + boundary.text_size +
         entry_count * (sizeof(double) + sizeof(std::int32_t));
}

/// Removes all rows from `table`. `keeps_memory` retains the buffers, which avoids page faults in
/// the next segment.
void clear_rows(Table& table, bool keeps_memory) {
  const auto clear_buffer = [&](auto& buffer) {
    if (!keeps_memory) buffer = {};
    buffer.truncate(0);
  };
  clear_buffer(table.cells);
  clear_buffer(table.tokens);
  clear_buffer(table.text);
  if (table.sparse) table.sparse.emplace();
  for (Field& field : table.fields) {
    field.token_indices = {};
    field.token_cell_counts = {};
  }
  for (SourceRange& source_range : table.source_ranges) {
    source_range.first_row = source_range.first_token = 0;
    source_range.plain_cell_counts.clear();
  }
  table.line_map.clear();
  table.chunk_boundaries.clear();
  table.spilled_row_count += std::exchange(table.row_count, 0);
}

}  // namespace

std::size_t Segments::get_segment_bytes() {
  constexpr std::size_t max_segment_bytes = 4 << 20;  // Amortizes the setup cost per segment.
  return std::min(get_budget_bytes() / 32, max_segment_bytes);
}

std::size_t Segments::get_max_loaded_count() {
  std::size_t max_bytes = get_segment_bytes();
  for (const Descriptor& descriptor : descriptors_)
    max_bytes = std::max(max_bytes, descriptor.byte_count / 2);
  return std::max<std::size_t>(1, get_budget_bytes() / 8 / max_bytes);
}

std::size_t Segments::get_max_block_bytes() {
  // A million rows of 16 columns, which amortize a dictionary of many levels.
  constexpr std::size_t max_bytes = 128 << 20;
  return std::min(get_budget_bytes() / 32, max_bytes);
}

void Segments::spill_if_needed(Table& table) {
  const std::size_t byte_count = count_bytes_before(table, table.chunk_boundaries.back());
  // An in-memory fit may need a copy of equal size for the features, and a margin and rank per row.
  constexpr std::size_t overhead_per_row = 64;
  if (descriptors_.empty()
          ? budget_.is_exceeded_by(2 * byte_count + overhead_per_row * table.row_count)
          : byte_count >= get_segment_bytes())
    spill_all_rows(table);
}

void Segments::spill_remaining_rows(Table& table) {
  if (descriptors_.empty()) return;
  spill_all_rows(table);
  clear_rows(table, false);
}

/// Writes all rows as segments, each of consecutive chunks from one source, and clears `table`.
void Segments::spill_all_rows(Table& table) {
  const bool is_first = descriptors_.empty();
  ChunkBoundary from;
  for (const ChunkBoundary& to : table.chunk_boundaries) {
    const bool ends_source =
        &to == &table.chunk_boundaries.back() || std::next(&to)->source_index != to.source_index;
    const std::size_t byte_count = count_bytes_before(table, to) - count_bytes_before(table, from);
    if (!ends_source && byte_count < get_segment_bytes()) continue;
    if (to.row_count > from.row_count) write_segment(table, from, to);
    from = to;
  }
  clear_rows(table, !is_first);
}

void Segments::write_segment(const Table& table, const ChunkBoundary& from,
                             const ChunkBoundary& to) {
  const auto first_entry = std::prev(
      std::ranges::upper_bound(table.line_map, from.row_count, {}, &LineMapEntry::first_row));
  const std::span line_map(first_entry, std::ranges::lower_bound(table.line_map, to.row_count, {},
                                                                 &LineMapEntry::first_row));
  Descriptor descriptor{file_.size(), 0, from, to, line_map.size()};
  file_.append(std::span(table.get_row(from.row_count), table.get_row(to.row_count)));
  file_.append(table.tokens.as_span().subspan(from.token_count, to.token_count - from.token_count));
  file_.append(table.text.as_span().subspan(from.text_size, to.text_size - from.text_size));
  file_.append(line_map);
  if (table.sparse) {
    const auto starts = table.sparse->row_starts.as_span().subspan(
        from.row_count, to.row_count - from.row_count + 1);
    descriptor.entry_count = starts.back() - starts.front();
    file_.append(starts);
    file_.append(table.sparse->columns.as_span().subspan(starts.front(), descriptor.entry_count));
    file_.append(table.sparse->values.as_span().subspan(starts.front(), descriptor.entry_count));
  }
  descriptor.byte_count = file_.size() - descriptor.file_offset;
  descriptors_.push_back(descriptor);
}

Table Segments::load(const Table& source_table, std::size_t segment_index) const {
  const Descriptor& descriptor = descriptors_[segment_index];
  const ChunkBoundary& from = descriptor.from;
  Table table;
  static_cast<Schema&>(table) = source_table;
  // The counts of skipped rows are summed over the segments, so only the first has them.
  if (segment_index > 0) table.missing_target_count = table.empty_row_count = 0;
  table.row_count = descriptor.to.row_count - from.row_count;
  table.is_complete = false;

  std::size_t file_offset = descriptor.file_offset;
  const auto read_buffer = [&](auto& buffer, std::size_t count) {
    file_offset = file_.read(file_offset, std::span(buffer.resize_uninitialized(count, 0), count));
  };
  read_buffer(table.cells, table.row_count * table.fields.size());
  read_buffer(table.tokens, descriptor.to.token_count - from.token_count);
  read_buffer(table.text, descriptor.to.text_size - from.text_size);
  table.line_map.resize(descriptor.line_map_size);
  file_offset = file_.read(file_offset, std::span(table.line_map));
  if (source_table.sparse) {
    SparseRows& sparse = table.sparse.emplace();
    read_buffer(sparse.row_starts, table.row_count + 1);
    read_buffer(sparse.columns, descriptor.entry_count);
    read_buffer(sparse.values, descriptor.entry_count);
    const std::int32_t first = sparse.row_starts.data()[0];
    for (std::int32_t& start : sparse.row_starts.as_span()) start -= first;
  }

  // Rebase the row, token and text indices, which refer to the table that was spilled.
  table.line_map.front() = {from.row_count, table.line_map.front().first_line + from.row_count -
                                                table.line_map.front().first_row};
  for (LineMapEntry& entry : table.line_map) entry.first_row -= from.row_count;
  for (Token& token : table.tokens.as_span()) token.offset -= from.text_size;
  if (from.token_count > 0) {
    for (double& cell : table.cells.as_span())
      cell = is_token(cell) ? make_token_cell(get_token_index(cell) - from.token_count) : cell;
  }
  table.index_tokens(0, table.tokens.size());
  SourceRange& source_range =
      table.source_ranges.emplace_back(source_table.source_ranges[descriptor.to.source_index]);
  source_range.plain_cell_counts.assign(table.fields.size(), table.row_count);
  for (const Token& token : table.tokens.as_span())
    source_range.plain_cell_counts[token.field] -= token.cell_count;
  return table;
}

void Segments::release(std::size_t segment_index) const {
  file_.punch_hole(descriptors_[segment_index].file_offset, descriptors_[segment_index].byte_count);
}

}  // namespace gradfit::table
