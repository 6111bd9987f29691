#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/memory.hpp"
#include "core/rows.hpp"

namespace gradfit::solver {

/// A copy of a CSR matrix as a grid of blocks whose rows and columns each fit in cache (compressed
/// sparse blocks; Buluç et al., 2009). X v is parallel over the row blocks and Xᵀ u over the column
/// blocks, so neither has partial results to merge.
///
/// The columns are renumbered. They are dealt to the column blocks in turn, which balances the
/// blocks even if the frequent columns are adjacent, and empty columns may be omitted.
class BlockedMatrix {
 public:
  /// One stored value, with its row and column relative to its block.
  struct [[gnu::packed, gnu::aligned(4)]] Entry {
    [[nodiscard]] std::size_t get_row() const { return indices >> 16U; }
    [[nodiscard]] std::size_t get_column() const { return indices & 0xFFFFU; }

    std::uint32_t indices;
    double value;
  };

  /// `x` must have `CsrStorage`.
  BlockedMatrix(const Matrix& x, ThreadPool& thread_pool);

  [[nodiscard]] std::size_t get_row_block_count() const { return row_block_count_; }
  [[nodiscard]] std::size_t get_column_block_count() const { return original_columns_.size(); }
  [[nodiscard]] std::size_t get_column_count() const { return column_starts_.back(); }
  [[nodiscard]] RowRange get_rows(std::size_t row_block) const;
  [[nodiscard]] RowRange get_columns(std::size_t column_block) const {
    return {column_starts_[column_block], column_starts_[column_block + 1]};
  }
  /// Returns the index in the original matrix of each column of `column_block`.
  [[nodiscard]] std::span<const std::int32_t> get_original_columns(std::size_t column_block) const {
    return original_columns_[column_block];
  }

  /// Writes the rows of `row_block` times `vector`, which has one value per column, to `out`.
  void multiply(std::size_t row_block, const double* vector, double* out) const;

  /// Calls `visit(row, column relative to the block, value)` for each entry of `column_block`, in
  /// the order of the rows.
  template <class Visitor>
  void for_each_entry(std::size_t column_block, const Visitor& visit) const {
    for (std::size_t row_block = 0; row_block < row_block_count_; ++row_block) {
      const std::size_t first_row = row_block * rows_per_block_;
      visit_entries(get_entries(row_block, column_block), [&](const Entry& entry) {
        visit(first_row + entry.get_row(), entry.get_column(), entry.value);
      });
    }
  }

 private:
  /// Calls `visit` on each of `entries`. Blocks are too short for the hardware prefetcher.
  template <class Visitor>
  static void visit_entries(std::span<Entry> entries, const Visitor& visit) {
    constexpr std::size_t group_size = 4;  // Less than a cache line.
    constexpr std::ptrdiff_t prefetch_bytes =
        1536;  // Their processing outlasts a read from memory.
    std::size_t index = 0;
    for (; index + group_size <= entries.size(); index += group_size) {
      prefetch(&entries[index], prefetch_bytes);
      for (std::size_t k = 0; k < group_size; ++k) visit(entries[index + k]);
    }
    for (; index < entries.size(); ++index) visit(entries[index]);
  }

  [[nodiscard]] std::span<Entry> get_entries(std::size_t row_block,
                                             std::size_t column_block) const {
    const std::size_t block = row_block * get_column_block_count() + column_block;
    return {entries_.data() + block_starts_[block], entries_.data() + block_starts_[block + 1]};
  }

  template <class Storage>
  void copy_row_block(const Storage& storage, std::size_t row_block);
  /// Numbers the columns of `column_block`, which are all those below `column_count` that belong to
  /// it unless `omits_empty_columns`.
  void number_columns(std::size_t column_block, std::size_t column_count, bool omits_empty_columns);

  std::size_t row_count_;
  std::size_t rows_per_block_ = 0;
  std::size_t row_block_count_ = 0;
  UninitializedBuffer<Entry> entries_;
  std::vector<std::size_t> block_starts_;  ///< Into `entries_`, for the grid in row-major order.
  std::vector<std::size_t> column_starts_{0};
  std::vector<std::vector<std::int32_t>> original_columns_;
};

}  // namespace gradfit::solver
