#include "solver/wide/blocked_matrix.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <variant>

#include "core/padded.hpp"

namespace gradfit::solver {

BlockedMatrix::BlockedMatrix(const Matrix& x, ThreadPool& thread_pool) : row_count_(x.rows) {
  // A vector of this many doubles fills a quarter of a small L2 cache.
  constexpr std::size_t max_block_size = 1 << 14;
  // Enough jobs for the cores that share a memory bus.
  constexpr std::size_t min_block_count = 64;
  // A smaller block would cost more to locate than to process.
  constexpr std::size_t min_entries_per_block = 512;
  // With this many entries per column, the omitted columns would save less than finding them costs.
  constexpr std::size_t max_entries_per_column = 16;

  const std::size_t entry_count = count_stored_entries(x);
  const std::size_t column_block_count =
      std::bit_ceil(std::max(min_block_count, x.columns / max_block_size + 1));
  const std::size_t row_block_count = std::clamp<std::size_t>(
      entry_count / min_entries_per_block / column_block_count, 1, min_block_count / 2);
  rows_per_block_ =
      std::min(max_block_size, round_up(x.rows / row_block_count + 1, cache_line_doubles));
  row_block_count_ = (x.rows + rows_per_block_ - 1) / rows_per_block_;
  original_columns_.resize(column_block_count);
  entries_.resize_uninitialized(entry_count, 0);
  block_starts_.resize(row_block_count_ * column_block_count + 1, entry_count);

  const auto copy_storage = [&](const auto& storage) {
    if constexpr (requires { storage.row_starts; })
      thread_pool.for_each(row_block_count_,
                           [&](std::size_t row_block) { copy_row_block(storage, row_block); });
  };
  std::visit(copy_storage, x.storage);
  thread_pool.for_each(column_block_count, [&](std::size_t column_block) {
    number_columns(column_block, x.columns, entry_count < max_entries_per_column * x.columns);
  });
  for (const std::vector<std::int32_t>& columns : original_columns_)
    column_starts_.push_back(column_starts_.back() + columns.size());
}

// A counting sort by column block. The row block's entries keep the range that they have in CSR.
template <class Storage>
void BlockedMatrix::copy_row_block(const Storage& storage, std::size_t row_block) {
  const std::size_t block_count = get_column_block_count();
  const int block_bits = std::countr_zero(block_count);
  const RowRange rows = get_rows(row_block);
  std::vector<std::size_t> positions(block_count);
  for (auto index = storage.row_starts[rows.first]; index < storage.row_starts[rows.last]; ++index)
    ++positions[storage.columns[index] & (block_count - 1)];
  std::exclusive_scan(
      positions.begin(), positions.end(), positions.begin(),
      static_cast<std::size_t>(storage.row_starts[rows.first] - storage.row_starts[0]));
  std::ranges::copy(positions, &block_starts_[row_block * block_count]);

  Entry* const entries = entries_.data();
  for (std::size_t row = rows.first; row < rows.last; ++row) {
    const auto row_bits = static_cast<std::uint32_t>((row - rows.first) << 16U);
    const auto last = storage.row_starts[row + 1];
    for (auto index = storage.row_starts[row]; index < last; ++index) {
      const auto column = static_cast<std::uint32_t>(storage.columns[index]);
      Entry& entry = entries[positions[column & (block_count - 1)]++];
      // The hardware prefetcher follows fewer streams than there are blocks.
      prefetch(&entry, 2 * cache_line_bytes);
      entry = {row_bits | column >> block_bits, storage.values[index]};
    }
  }
}

void BlockedMatrix::number_columns(std::size_t column_block, std::size_t column_count,
                                   bool omits_empty_columns) {
  const std::size_t block_count = get_column_block_count();
  const std::size_t size = (column_count + block_count - 1 - column_block) / block_count;
  // First 1 for each column to keep, and then its new index.
  std::vector<std::uint16_t> new_indices(size, omits_empty_columns ? 0 : 1);
  if (omits_empty_columns)
    for_each_entry(column_block, [&](std::size_t /*row*/, std::size_t column, double /*value*/) {
      new_indices[column] = 1;
    });

  std::vector<std::int32_t>& original_columns = original_columns_[column_block];
  original_columns.resize(size);
  std::uint16_t kept_count = 0;
  for (std::size_t column = 0; column < size; ++column) {  // A branch here would mispredict.
    original_columns[kept_count] = static_cast<std::int32_t>(column * block_count + column_block);
    kept_count += std::exchange(new_indices[column], kept_count);
  }
  original_columns.resize(kept_count);

  for (std::size_t row_block = 0; row_block < row_block_count_ && kept_count < size; ++row_block) {
    visit_entries(get_entries(row_block, column_block), [&](Entry& entry) {
      entry.indices -= entry.get_column() - new_indices[entry.get_column()];
    });
  }
}

RowRange BlockedMatrix::get_rows(std::size_t row_block) const {
  return {row_block * rows_per_block_, std::min(row_count_, (row_block + 1) * rows_per_block_)};
}

void BlockedMatrix::multiply(std::size_t row_block, const double* vector, double* out) const {
  std::fill_n(out, get_rows(row_block).size(), 0.0);
  for (std::size_t column_block = 0; column_block < get_column_block_count(); ++column_block) {
    const double* const block_vector = vector + column_starts_[column_block];
    visit_entries(get_entries(row_block, column_block), [=](const Entry& entry) {
      out[entry.get_row()] += entry.value * block_vector[entry.get_column()];
    });
  }
}

}  // namespace gradfit::solver
