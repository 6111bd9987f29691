#pragma once

#include <cstddef>
#include <vector>

#include "core/memory_budget.hpp"
#include "core/temporary_file.hpp"
#include "table/table.hpp"

namespace gradfit::table {

/// Stores the cells of a table that exceeds its memory budget in a temporary file. Each segment
/// loads as a separate small table that keeps its line numbers.
class Segments {
 public:
  explicit Segments(const Options& options) : budget_(options) {}

  /// Moves the rows of `table` to the file once they exceed the budget, and from then on whenever
  /// they fill a segment. For `Table::spill_callback`.
  void spill_if_needed(Table& table);
  /// Spills the remaining rows, if any rows were spilled before.
  void spill_remaining_rows(Table& table);

  [[nodiscard]] std::size_t get_segment_count() const { return descriptors_.size(); }
  [[nodiscard]] std::size_t get_budget_bytes() { return budget_.get_bytes(); }
  /// The number of segments that fit in memory at once, including their working memory.
  [[nodiscard]] std::size_t get_max_loaded_count();
  /// For `Table::get_max_block_bytes`.
  [[nodiscard]] std::size_t get_max_block_bytes();
  /// Loads a segment. `source_table` is the table from which the rows were spilled.
  [[nodiscard]] Table load(const Table& source_table, std::size_t segment_index) const;
  /// Frees the segment's disk space. It cannot be loaded again.
  void release(std::size_t segment_index) const;

 private:
  /// The location of a segment in the file, and its extent in the table at the time of the spill.
  struct Descriptor {
    std::size_t file_offset = 0;
    std::size_t byte_count = 0;
    ChunkBoundary from;
    ChunkBoundary to;
    std::size_t line_map_size = 0;
    std::size_t entry_count = 0;
  };

  [[nodiscard]] std::size_t get_segment_bytes();
  void spill_all_rows(Table& table);
  void write_segment(const Table& table, const ChunkBoundary& from, const ChunkBoundary& to);

  MemoryBudget budget_;
  TemporaryFile file_;
  std::vector<Descriptor> descriptors_;
};

}  // namespace gradfit::table
