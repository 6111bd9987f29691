#include <algorithm>
#include <utility>

#include "backend/cpu/tiles.hpp"
#include "linalg/matrix_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/packed_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

HWY_INLINE void store_as(Vec vector, double* values) { store(vector, values); }
HWY_INLINE void store_as(Vec vector, float* values) {
  constexpr hn::Rebind<float, Tag> float_tag;
  StoreU(DemoteTo(float_tag, vector), float_tag, values);
}

/// Writes `values` minus their shifts to `out`. With `IsRow`, `shift` has one entry per value, and
/// otherwise one for all.
template <bool IsRow, class Value, class Real>
HWY_INLINE void pack_values(const Value* values, std::ptrdiff_t stride, std::size_t count,
                            const double* shift, Real* out) {
  std::size_t j = 0;
  const Vec common_shift = broadcast(*shift);
  for (; stride == 1 && j + lanes <= count; j += lanes)
    store_as(Sub(load(values + j), IsRow ? load(shift + j) : common_shift), out + j);
  for (; j < count; ++j)
    out[j] =
        static_cast<Real>(values[static_cast<std::ptrdiff_t>(j) * stride] - shift[IsRow ? j : 0]);
}

/// Kernels for a dense matrix with many outputs, where arithmetic costs more than reading X. Each
/// tile is shifted and copied as `Real`, so that every kernel is a matrix product.
template <class Value, class Real>
class PackedTiles final : public TileKernels {
 public:
  PackedTiles(const Matrix& x, const DenseStorage<Value>& storage, std::span<const double> shift,
              std::size_t output_count)
      : x_(x),
        storage_(storage),
        shift_(shift, x.columns),
        output_count_(output_count),
        output_stride_(Layout(x, output_count).get_index(0, 1)),
        rows_per_tile_(choose_rows_per_tile(output_count)),
        rows_(rows_per_tile_, x.columns),
        columns_(x.columns, rows_per_tile_) {}

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return rows_per_tile_; }

  void select_rows(RowRange rows) override {
    tile_ = rows;
    product_count_ = 0;
    const Value* values = get_address(rows.first);
    // The copy in the order of the storage is made now, and its transpose when it is needed.
    has_columns_ = storage_.row_stride == 1;
    has_rows_ = !has_columns_;
    const std::size_t padded_count = round_up(rows.size(), cache_line_doubles);
    for (std::size_t j = 0; j < x_.columns && has_columns_; ++j) {
      const Value* column = values + static_cast<std::ptrdiff_t>(j) * storage_.column_stride;
      prefetch_column(column);
      pack_values<false>(column, 1, rows.size(), shift_.data() + j, columns_.get_row(j));
      std::fill(columns_.get_row(j) + rows.size(), columns_.get_row(j) + padded_count, Real{0});
    }
    for (std::size_t i = 0; i < rows.size() && has_rows_; ++i) {
      pack_values<true>(get_address(rows.first + i), storage_.column_stride, x_.columns,
                        shift_.data(), rows_.get_row(i));
    }
    for (std::size_t i = rows.size(); i < padded_count && has_rows_; ++i)
      std::fill_n(rows_.get_row(i), x_.columns, Real{0});
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    if (!std::exchange(has_columns_, true))
      linalg::transpose(rows_, tile_.size(), x_.columns, columns_);
    linalg::multiply({coefficients, output_stride_, out, rows_per_tile_, output_count_, x_.columns,
                      round_up(tile_.size(), cache_line_doubles), false, take_prefetch_region()},
                     columns_);
  }

  void compute_squared_norms(const double* scale, double* out) override {
    const linalg::PaddedMatrix<Real>& rows = get_rows();
    for (std::size_t i = 0; i < tile_.size(); ++i) {
      Vec sum = Zero(tag);
      for (std::size_t j = 0; j < x_.columns; j += lanes) {
        const Vec z = Mul(load(rows.get_row(i) + j), load(scale + j));
        sum = MulAdd(z, z, sum);
      }
      out[i] = sum_lanes(sum);
    }
  }

  void add_rows(const double* factors, double* sums) override {
    add_product(factors, get_rows(), sums);
  }

  void add_squares(const double* factors, const double* scale, double* sums) override {
    if (squares_.empty()) squares_ = {rows_per_tile_, x_.columns};
    const linalg::PaddedMatrix<Real>& rows = get_rows();
    for (std::size_t i = 0; i < tile_.size(); ++i) {
      const Real* row = rows.get_row(i);
      Real* squares = squares_.get_row(i);
      for (std::size_t j = 0; j < x_.columns; j += lanes) {
        const Vec z = Mul(load(row + j), load(scale + j));
        store_as(Mul(z, z), squares + j);
      }
    }
    add_product(factors, squares_, sums);
  }

 private:
  /// Each tile reads all coefficients and sums, which many rows amortize. With few outputs that is
  /// cheap, and it matters more that the copies stay in L2.
  static std::size_t choose_rows_per_tile(std::size_t output_count) {
    // Odd multiples of 16, so that one row's outputs do not map to the same few cache sets.
    return output_count < 16 ? 48 : output_count < 64 ? 112 : 208;
  }

  [[nodiscard]] const Value* get_address(std::size_t row) const {
    return storage_.values + static_cast<std::ptrdiff_t>(row) * storage_.row_stride;
  }

  /// Prefetches the tile's part of a later column, which is too short for the hardware prefetcher.
  void prefetch_column(const Value* column) const {
    constexpr std::ptrdiff_t column_distance = 4;
    const std::ptrdiff_t offset =
        column_distance * storage_.column_stride * std::ptrdiff_t{sizeof(Value)};
    for (std::size_t byte = 0; byte < tile_.size() * sizeof(Value); byte += cache_line_bytes)
      prefetch(column, offset + static_cast<std::ptrdiff_t>(byte));
  }

  /// For contiguous rows, the first two products of a tile each prefetch half of the next one.
  linalg::PrefetchRegion take_prefetch_region() {
    const std::size_t half_count = rows_per_tile_ / 2;
    const std::size_t first = tile_.last + product_count_ * half_count;
    if (product_count_++ >= 2 || first + half_count > x_.rows || storage_.column_stride != 1 ||
        storage_.row_stride <= 0)
      return {};
    return {get_address(first),
            half_count * static_cast<std::size_t>(storage_.row_stride) * sizeof(Value)};
  }

  const linalg::PaddedMatrix<Real>& get_rows() {
    if (!std::exchange(has_rows_, true))
      linalg::transpose(columns_, x_.columns, tile_.size(), rows_);
    return rows_;
  }

  void add_product(const double* factors, const linalg::PaddedMatrix<Real>& rows, double* sums) {
    linalg::multiply({factors, rows_per_tile_, sums, output_stride_, output_count_, tile_.size(),
                      x_.columns, true, take_prefetch_region()},
                     rows);
  }

  Matrix x_;
  DenseStorage<Value> storage_;
  PaddedVector shift_;
  std::size_t output_count_;
  std::size_t output_stride_;
  std::size_t rows_per_tile_;
  RowRange tile_;
  std::size_t product_count_ = 0;  ///< On the current tile.
  linalg::PaddedMatrix<Real> rows_;
  linalg::PaddedMatrix<Real> columns_;  ///< The transpose of `rows_`.
  linalg::PaddedMatrix<Real> squares_;
  bool has_rows_ = false;
  bool has_columns_ = false;
};

template <class Real>
std::unique_ptr<TileKernels> create_tiles_of_precision(const Matrix& x,
                                                       std::span<const double> shift,
                                                       std::size_t output_count) {
  if (const auto* storage = std::get_if<DenseStorage<float>>(&x.storage))
    return std::make_unique<PackedTiles<float, Real>>(x, *storage, shift, output_count);
  return std::make_unique<PackedTiles<double, Real>>(x, std::get<DenseStorage<double>>(x.storage),
                                                     shift, output_count);
}

}  // namespace

std::unique_ptr<TileKernels> create_packed_tiles(const Matrix& x, std::span<const double> shift,
                                                 std::size_t output_count, bool single_precision) {
  return single_precision ? create_tiles_of_precision<float>(x, shift, output_count)
                          : create_tiles_of_precision<double>(x, shift, output_count);
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(create_packed_tiles);

std::unique_ptr<TileKernels> make_packed_tiles(const Matrix& x, std::span<const double> shift,
                                               std::size_t output_count, bool single_precision) {
  return HWY_DYNAMIC_DISPATCH(create_packed_tiles)(x, shift, output_count, single_precision);
}

}  // namespace gradfit::backend
#endif
