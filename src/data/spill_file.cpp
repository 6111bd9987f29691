#include "data/spill_file.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace gradfit {
namespace {

/// Reads the elements in `ranges` of `file` into `storage`. Returns an empty span if `file` is
/// empty.
template <class Value>
std::span<const Value> read_ranges(const TemporaryFile& file, std::span<const RowRange> ranges,
                                   UninitializedBuffer<Value>& storage) {
  if (file.size() == 0) return {};
  std::size_t count = 0;
  for (const RowRange range : ranges) count += range.size();
  // Successive loads have similar sizes, so little extra capacity is needed.
  Value* const first = storage.resize_uninitialized(count, count / 16);
  Value* next = first;
  for (const RowRange range : ranges) {
    file.read(range.first * sizeof(Value), std::span(next, range.size()));
    next += range.size();
  }
  return {first, count};
}

}  // namespace

void SpillFile::append(const SplitRows& rows) {
  const Data& data = rows.data;
  if (data.x.rows == 0) return;
  column_count_ = data.x.columns;
  if (const auto* dense = std::get_if<DenseStorage<double>>(&data.x.storage)) {
    stride_ = dense->row_stride;
    values_.append(std::span(dense->values, data.x.rows * stride_));
  } else if (const auto* coded = std::get_if<CodedStorage>(&data.x.storage)) {
    if (!coded_columns_) coded_columns_ = *coded->columns;
    stride_ = coded->numbers_stride;
    values_.append(std::span(coded->numbers, data.x.rows * stride_));
    columns_.append(std::span(coded->codes, data.x.rows * coded->columns->categories.size()));
  } else {
    is_csr_ = true;
    const auto& sparse = std::get<CsrStorage<double, std::int32_t>>(data.x.storage);
    std::vector<std::size_t> ends(sparse.row_starts + 1, sparse.row_starts + data.x.rows + 1);
    for (std::size_t& end : ends) end += values_.size() / sizeof(double);
    row_ends_.append(std::span(ends));
    values_.append(std::span(sparse.values, count_stored_entries(data.x)));
    columns_.append(std::span(sparse.columns, count_stored_entries(data.x)));
  }
  y_.append(data.y);
  weights_.append(data.weights);
  offsets_.append(data.offsets);
  split_ids_.append(rows.split_ids);
  row_count_ += data.x.rows;
}

std::size_t SpillFile::find_first_entry(std::size_t row) const {
  std::size_t entry = row * stride_;
  if (is_csr_ && row > 0) row_ends_.read((row - 1) * sizeof(entry), std::span(&entry, 1));
  return entry;
}

double SpillFile::compute_entries_per_row() const {
  if (coded_columns_) return static_cast<double>(coded_columns_->entries_per_row);
  if (!is_csr_) return static_cast<double>(column_count_);
  return static_cast<double>(find_first_entry(row_count_)) / static_cast<double>(row_count_);
}

std::size_t SpillFile::count_bytes(RowRange range) const {
  constexpr std::size_t bytes_per_row = 48;  // Its target, weights, margin and AUC score.
  const std::size_t code_count = coded_columns_ ? coded_columns_->categories.size() : 0;
  return (find_first_entry(range.last) - find_first_entry(range.first)) * (is_csr_ ? 12 : 8) +
         (bytes_per_row + code_count * sizeof(std::int32_t)) * range.size();
}

RowRange SpillFile::find_range_within_bytes(std::size_t first, std::size_t max_bytes) const {
  std::size_t last = first + 1;
  for (std::size_t upper_bound = row_count_ + 1; last + 1 < upper_bound;) {
    const std::size_t middle = (last + upper_bound) / 2;
    (count_bytes({first, middle}) <= max_bytes ? last : upper_bound) = middle;
  }
  return {first, last};
}

void SpillFile::load_features(std::span<const RowRange> ranges, std::size_t row_count,
                              LoadedRows& buffer) const {
  std::vector<RowRange> entries;
  for (const RowRange range : ranges)
    entries.push_back({find_first_entry(range.first), find_first_entry(range.last)});
  const double* values = read_ranges(values_, entries, buffer.values).data();
  if (coded_columns_) {
    const std::size_t code_count = coded_columns_->categories.size();
    for (auto [codes, range] : std::views::zip(entries, ranges))
      codes = {range.first * code_count, range.last * code_count};
    buffer.rows.data.x.storage =
        CodedStorage{&*coded_columns_, values, static_cast<std::ptrdiff_t>(stride_),
                     read_ranges(columns_, entries, buffer.columns).data()};
    return;
  }
  if (!is_csr_) {
    buffer.rows.data.x =
        Matrix::strided(values, row_count, column_count_, static_cast<std::ptrdiff_t>(stride_), 1);
    return;
  }
  std::int32_t* const starts = buffer.row_starts.resize_uninitialized(row_count + 1);
  std::int32_t* next = starts;
  *next = 0;
  std::vector<std::size_t> ends;
  for (std::size_t k = 0; k < ranges.size(); ++k) {
    ends.resize(ranges[k].size());
    row_ends_.read(ranges[k].first * sizeof(std::size_t), std::span(ends));
    const std::int32_t range_start = *next;
    for (const std::size_t end : ends)
      *++next = range_start + static_cast<std::int32_t>(end - entries[k].first);
  }
  buffer.rows.data.x = Matrix::csr(values, read_ranges(columns_, entries, buffer.columns).data(),
                                   starts, row_count, column_count_);
}

void SpillFile::load(std::span<const RowRange> ranges, bool includes_features,
                     LoadedRows& buffer) const {
  const std::span<const double> y = read_ranges(y_, ranges, buffer.y);
  buffer.rows = {{{y.size(), column_count_, {}},
                  y,
                  read_ranges(weights_, ranges, buffer.weights),
                  read_ranges(offsets_, ranges, buffer.offsets)},
                 read_ranges(split_ids_, ranges, buffer.split_ids)};
  if (includes_features) load_features(ranges, y.size(), buffer);
}

}  // namespace gradfit
