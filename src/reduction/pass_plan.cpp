#include "reduction/pass_plan.hpp"

#include <algorithm>
#include <optional>
#include <variant>

#include "reduction/kernels/layout.hpp"

namespace gradfit {
namespace {

/// Kernels whose tile is many tiles of the back end's kernels, which they run in parallel.
class SlicedKernels : public TileKernels {
 public:
  SlicedKernels(const Batch& batch, const KernelSpec& spec, std::span<const RowRange> column_slices,
                std::size_t rows_per_tile)
      : x_(batch.data.x),
        backend_(batch.backend),
        thread_pool_(batch.thread_pool),
        spec_(spec),
        column_slices_(column_slices),
        rows_per_tile_(rows_per_tile) {}

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return rows_per_tile_; }
  void select_rows(RowRange rows) override { tile_ = rows; }

 protected:
  [[nodiscard]] std::unique_ptr<TileKernels> make_kernels(const Matrix& x,
                                                          std::span<const double> shift) const {
    return backend_.make_tile_kernels(x, shift, spec_.output_count, spec_.allows_single_precision);
  }

  /// Calls `compute(values)` on each tile of `kernels` in `rows`, and copies its values for
  /// `output_count` outputs to `out`, which has the layout of the current tile.
  template <class Compute>
  void compute_row_values(TileKernels& kernels, RowRange rows, std::size_t output_count,
                          double* out, const Compute& compute) const {
    const std::size_t stride = kernels.get_rows_per_tile();
    const BackendArray values = backend_.allocate_zeros(output_count * stride);
    for_each_tile(kernels, rows, &thread_pool_, [&](RowRange tile) {
      compute(values.data());
      for (std::size_t k = 0; k < output_count; ++k)
        backend_.copy(values.data() + k * stride, tile.size(),
                      out + k * rows_per_tile_ + (tile.first - tile_.first));
    });
  }

  /// Calls `add(tile_factors)` on each tile of `kernels` in the current tile, with its part of
  /// `factors`.
  template <class Add>
  void add_tiles(TileKernels& kernels, const double* factors, const Add& add) const {
    const std::size_t stride = kernels.get_rows_per_tile();
    const BackendArray tile_factors = backend_.allocate_zeros(spec_.output_count * stride);
    for_each_tile(kernels, tile_, &thread_pool_, [&](RowRange tile) {
      if (tile.size() < stride) backend_.copy(nullptr, tile_factors.size, tile_factors.data());
      for (std::size_t k = 0; k < spec_.output_count; ++k)
        backend_.copy(factors + k * rows_per_tile_ + (tile.first - tile_.first), tile.size(),
                      tile_factors.data() + k * stride);
      add(tile_factors.data());
    });
  }

  const Matrix& x_;
  const Backend& backend_;
  ThreadPool& thread_pool_;
  KernelSpec spec_;
  std::span<const RowRange> column_slices_;
  std::size_t rows_per_tile_;
  RowRange tile_;
};

/// Divides the rows for sums over columns, and the columns for sums over rows. Each sum has the
/// same order for any slices.
class SlicedSparseKernels final : public SlicedKernels {
 public:
  using SlicedKernels::SlicedKernels;

  void compute_dot_products(const double* coefficients, double* out) override {
    reduce_rows(&TileKernels::compute_dot_products, coefficients, spec_.output_count, out);
  }
  void compute_squared_norms(const double* scale, double* out) override {
    reduce_rows(&TileKernels::compute_squared_norms, scale, 1, out);
  }
  void add_rows(const double* factors, double* sums) override {
    reduce_columns(factors,
                   [&](TileKernels& kernels, const double* part) { kernels.add_rows(part, sums); });
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    reduce_columns(factors, [&](TileKernels& kernels, const double* part) {
      kernels.add_squares(part, scale, sums);
    });
  }

 private:
  void reduce_rows(void (TileKernels::*reduce)(const double*, double*), const double* operand,
                   std::size_t output_count, double* out) const {
    constexpr double cycles_per_entry = 4;
    const RowPartition parts(tile_.size(), cycles_per_entry * compute_entries_per_row(x_) *
                                               static_cast<double>(tile_.size()));
    thread_pool_.for_each(parts.get_chunk_count(), [&](std::size_t part) {
      const std::unique_ptr<TileKernels> kernels = make_kernels(x_, spec_.shift);
      compute_row_values(
          *kernels, {tile_.first + parts[part].first, tile_.first + parts[part].last}, output_count,
          out, [&](double* values) { ((*kernels).*reduce)(operand, values); });
    });
  }

  template <class Add>
  void reduce_columns(const double* factors, const Add& add) const {
    thread_pool_.for_each(column_slices_.size(), [&](std::size_t slice) {
      const std::unique_ptr<TileKernels> kernels = make_kernels(x_, spec_.shift);
      if (column_slices_.size() > 1) kernels->select_columns(column_slices_[slice]);
      add_tiles(*kernels, factors, [&](const double* part) { add(*kernels, part); });
    });
  }
};

/// Returns a view of the range `columns` of `x`, or `std::nullopt` unless `x` is a dense array.
std::optional<Matrix> slice_dense_columns(Matrix x, RowRange columns) {
  const auto advance_storage = [&]<class Value>(DenseStorage<Value>* storage) {
    if (storage != nullptr)
      storage->values += static_cast<std::ptrdiff_t>(columns.first) * storage->column_stride;
    return storage != nullptr;
  };
  x.columns = columns.size();
  const bool is_dense = advance_storage(std::get_if<DenseStorage<double>>(&x.storage)) ||
                        advance_storage(std::get_if<DenseStorage<float>>(&x.storage));
  return is_dense ? std::optional(x) : std::nullopt;
}

bool is_column_major(const Matrix& x) {
  const auto has_unit_row_stride = [](const auto& storage) {
    if constexpr (requires { storage.row_stride; }) return storage.row_stride == 1;
    return false;
  };
  return std::visit(has_unit_row_stride, x.storage);
}

/// Treats each slice of the columns as a matrix of its own.
class SlicedDenseKernels final : public SlicedKernels {
 public:
  using SlicedKernels::SlicedKernels;

  void compute_dot_products(const double* coefficients, double* out) override {
    reduce_rows(&TileKernels::compute_dot_products, coefficients, spec_.output_count, out);
  }
  void compute_squared_norms(const double* scale, double* out) override {
    reduce_rows(&TileKernels::compute_squared_norms, scale, 1, out);
  }
  void add_rows(const double* factors, double* sums) override {
    reduce_columns(factors, sums, [](const Slice& slice, const double* part) {
      slice.kernels->add_rows(part, slice.values.data());
    });
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    reduce_columns(factors, sums, [&](const Slice& slice, const double* part) {
      slice.kernels->add_squares(part, scale + slice.columns.first, slice.values.data());
    });
  }

 private:
  struct Slice {
    RowRange columns;
    Layout layout;
    std::unique_ptr<TileKernels> kernels;
    BackendArray values;  ///< Its part of the coefficients or sums, in its own `layout`.
  };

  /// The values of each row, summed over some of the slices.
  struct RowSums {
    void merge(const RowSums& other) { add_elementwise(values, other.values); }

    PaddedVector values;
  };

  /// Returns slice `index`, with a copy of its part of `values` for `output_count` outputs.
  [[nodiscard]] Slice load_slice(std::size_t index, const double* values,
                                 std::size_t output_count) const {
    const RowRange columns = column_slices_[index];
    const Matrix x = slice_dense_columns(x_, columns).value();
    const Layout layout(x, spec_.output_count);
    Slice slice{
        columns, layout,
        make_kernels(x, spec_.shift.empty() ? spec_.shift
                                            : spec_.shift.subspan(columns.first, columns.size())),
        backend_.allocate_zeros(layout.size())};
    for (std::size_t k = 0; k < output_count; ++k)
      backend_.copy(values + layout_.get_index(columns.first, k), columns.size(),
                    slice.values.data() + layout.get_index(0, k));
    return slice;
  }

  void reduce_rows(void (TileKernels::*reduce)(const double*, double*), const double* operand,
                   std::size_t output_count, double* out) const {
    const RowSums sums = thread_pool_.map_reduce(column_slices_.size(), [&](std::size_t index) {
      const Slice slice = load_slice(index, operand, output_count);
      RowSums part{PaddedVector(output_count * rows_per_tile_)};
      compute_row_values(
          *slice.kernels, tile_, output_count, part.values.data(),
          [&](double* values) { ((*slice.kernels).*reduce)(slice.values.data(), values); });
      return part;
    });
    backend_.copy(sums.values.data(), sums.values.size(), out);
  }

  template <class Add>
  void reduce_columns(const double* factors, double* sums, const Add& add) const {
    thread_pool_.for_each(column_slices_.size(), [&](std::size_t index) {
      const Slice slice = load_slice(index, sums, spec_.output_count);
      add_tiles(*slice.kernels, factors, [&](const double* part) { add(slice, part); });
      for (std::size_t k = 0; k < spec_.output_count; ++k)
        backend_.copy(slice.values.data() + slice.layout.get_index(0, k), slice.columns.size(),
                      sums + layout_.get_index(slice.columns.first, k));
    });
  }

  Layout layout_{x_, spec_.output_count};
};

/// Returns `slice_count` ranges of columns that have about equally many entries of sparse `x`.
std::vector<RowRange> balance_sparse_columns(const Matrix& x, std::size_t slice_count) {
  if (slice_count == 1) return {{0, x.columns}};
  constexpr std::size_t sample_size = 2048;  // Balances the slices to within about 10%.
  constexpr std::size_t sample_row_count = 64;
  RowReader reader(x);
  std::vector<std::size_t> columns{0};
  const auto entry_step =
      1 + static_cast<std::size_t>(sample_row_count * compute_entries_per_row(x)) / sample_size;
  for (std::size_t k = 0; k < sample_row_count; ++k) {
    const Row row = reader[k * x.rows / sample_row_count];
    for (std::size_t entry = k % entry_step; entry < row.values.size(); entry += entry_step)
      columns.push_back(row.get_column(entry));
  }
  std::ranges::sort(columns);
  columns.push_back(x.columns);
  std::vector<RowRange> slices;
  slices.reserve(slice_count);
  for (std::size_t k = 0; k < slice_count; ++k)
    slices.push_back({columns[k * (columns.size() - 1) / slice_count],
                      columns[(k + 1) * (columns.size() - 1) / slice_count]});
  return slices;
}

}  // namespace

PassPlan::PassPlan(const Batch& batch, const KernelSpec& spec, double cycles,
                   std::size_t result_size, bool allows_column_slices)
    : batch_(batch),
      spec_(spec),
      chunks_(batch.backend.partition_rows(batch.data.x.rows, cycles,
                                           static_cast<double>(result_size))) {
  // With this many chunks, a pass is already limited by the memory bandwidth, and slices would read
  // X twice.
  constexpr std::size_t sufficient_chunk_count = 16;
  const Matrix& x = batch.stored.data.x;
  const std::size_t chunk_count = chunks_.get_chunk_count();
  if (!allows_column_slices || chunk_count >= sufficient_chunk_count ||
      cycles < negligible_cycles || result_size < x.columns || x.is_on_device())
    return;

  if (slice_dense_columns(x, {})) {
    // The coefficients of a slice stay in L1 cache, and its rows are long enough to prefetch.
    constexpr std::size_t slice_size = 2048;
    // Chunks of contiguous rows are read faster than slices, so fewer of them suffice.
    constexpr std::size_t sufficient_row_major_chunk_count = 4;
    if (x.columns < 2 * chunk_count * slice_size ||
        (!is_column_major(x) && chunk_count >= sufficient_row_major_chunk_count))
      return;
    for (std::size_t first = 0; first < x.columns; first += slice_size)
      column_slices_.push_back({first, std::min(x.columns, first + slice_size)});
    chunks_ = RowPartition(x.rows, 0);
  } else if (make_kernels()->select_columns({})) {
    // Each slice searches every row for its entries, which costs as much as adding this many. No
    // result depends on the slices, so there are only as many as threads can use.
    constexpr double min_entries_per_slice = 4;
    const auto max_count =
        1 + static_cast<std::size_t>(compute_entries_per_row(x) / min_entries_per_slice);
    column_slices_ = balance_sparse_columns(
        x,
        std::clamp<std::size_t>(batch.thread_pool.get_thread_count() / chunk_count, 1, max_count));
  }
  // Bounds the per-row arrays of a chunk, which are then about as large as the L2 cache.
  constexpr std::size_t max_margin_count = 1 << 15;
  rows_per_tile_ =
      round_up(std::min(x.rows, max_margin_count / spec.output_count + 1), cache_line_doubles);
}

std::unique_ptr<TileKernels> PassPlan::make_kernels() const {
  if (column_slices_.empty())
    return batch_.backend.make_tile_kernels(batch_.stored.data.x, spec_.shift, spec_.output_count,
                                            spec_.allows_single_precision);
  if (slice_dense_columns(batch_.data.x, {}))
    return std::make_unique<SlicedDenseKernels>(batch_, spec_, column_slices_, rows_per_tile_);
  return std::make_unique<SlicedSparseKernels>(batch_, spec_, column_slices_, rows_per_tile_);
}

}  // namespace gradfit
