#include <algorithm>
#include <optional>
#include <vector>

#include "backend/cpu/column_search.hpp"
#include "backend/cpu/tiles.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/sparse_class_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

constexpr hn::CappedTag<double, class_lanes> class_tag;
constexpr std::size_t lanes_per_vector = hn::MaxLanes(class_tag);
using ClassVector = hn::Vec<hn::CappedTag<double, class_lanes>>;

/// The maximum number of class vectors that a row kernel keeps in registers.
constexpr std::size_t max_vector_count = 6;

/// Kernels for one row and `VectorCount` vectors of classes. Consecutive columns are `stride`
/// values apart.
template <std::size_t VectorCount>
struct RowKernel {
  /// Prefetches the classes of a later entry. Each entry causes several cache misses, of which the
  /// processor would otherwise overlap only a few.
  static HWY_INLINE void prefetch_column(Row row, std::size_t entry, const double* values,
                                         std::size_t stride) {
    constexpr std::size_t prefetch_distance = 12;
    if (entry + prefetch_distance >= row.values.size()) return;
    const double* column = values + row.columns[entry + prefetch_distance] * stride;
    for (std::size_t offset = 0; offset < VectorCount * lanes_per_vector;
         offset += cache_line_doubles)
      prefetch(column + offset, 0);
  }

  static void compute_margins(Row row, const double* coefficients, std::size_t stride,
                              double* margins) {
    ClassVector sums[VectorCount];
    for (ClassVector& sum : sums) sum = Zero(class_tag);
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const ClassVector x = Set(class_tag, row.values[entry]);
      prefetch_column(row, entry, coefficients, stride);
      const double* column = coefficients + row.columns[entry] * stride;
      for (std::size_t v = 0; v < VectorCount; ++v)
        sums[v] = MulAdd(x, LoadU(class_tag, column + v * lanes_per_vector), sums[v]);
    }
    for (std::size_t v = 0; v < VectorCount; ++v)
      StoreU(sums[v], class_tag, margins + v * lanes_per_vector);
  }

  static void add_row(Row row, const double* factors, std::size_t stride, double* sums) {
    ClassVector factor_vectors[VectorCount];
    for (std::size_t v = 0; v < VectorCount; ++v)
      factor_vectors[v] = LoadU(class_tag, factors + v * lanes_per_vector);
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const ClassVector x = Set(class_tag, row.values[entry]);
      prefetch_column(row, entry, sums, stride);
      double* column = sums + row.columns[entry] * stride;
      for (std::size_t v = 0; v < VectorCount; ++v)
        StoreU(MulAdd(x, factor_vectors[v], LoadU(class_tag, column + v * lanes_per_vector)),
               class_tag, column + v * lanes_per_vector);
    }
  }
};

using RowKernelFunction = void (*)(Row, const double*, std::size_t, double*);
constexpr RowKernelFunction margin_kernels[max_vector_count]{
    RowKernel<1>::compute_margins, RowKernel<2>::compute_margins, RowKernel<3>::compute_margins,
    RowKernel<4>::compute_margins, RowKernel<5>::compute_margins, RowKernel<6>::compute_margins};
constexpr RowKernelFunction add_row_kernels[max_vector_count]{
    RowKernel<1>::add_row, RowKernel<2>::add_row, RowKernel<3>::add_row,
    RowKernel<4>::add_row, RowKernel<5>::add_row, RowKernel<6>::add_row};

/// Kernels for sparse rows with one margin per class. The arithmetic per entry dominates the cost
/// of reading it, so one implementation serves every storage type.
class SparseClassTiles final : public TileKernels {
 public:
  SparseClassTiles(const Matrix& x, std::span<const double> shift, std::size_t output_count)
      : single_output_tiles_(make_sparse_tiles(x, shift)),
        reader_(x),
        shift_(shift.empty() ? nullptr : shift.data()),
        output_count_(output_count),
        stride_(round_up(output_count, class_lanes)),
        class_values_(stride_) {}

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return tile_row_count; }
  void select_rows(RowRange rows) override {
    tile_ = rows;
    single_output_tiles_->select_rows(rows);
  }
  bool select_columns(RowRange columns) override {
    columns_ = columns;
    return true;
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    for (std::size_t i = 0; i < tile_.size(); ++i) {
      run_kernels(margin_kernels, read_shifted_row(i), coefficients, class_values_.data());
      for (std::size_t k = 0; k < output_count_; ++k)
        out[k * tile_row_count + i] = class_values_[k];
    }
  }

  void compute_squared_norms(const double* scale, double* out) override {
    single_output_tiles_->compute_squared_norms(scale, out);
  }

  void add_rows(const double* factors, double* sums) override {
    for (std::size_t i = 0; i < tile_.size(); ++i)
      add_weighted_row(read_shifted_row(i), factors + i, sums);
  }

  void add_squares(const double* factors, const double* scale, double* sums) override {
    for (std::size_t i = 0; i < tile_.size(); ++i) {
      const Row row = read_shifted_row(i);
      values_.resize(row.values.size());
      for (std::size_t entry = 0; entry < values_.size(); ++entry) {
        const double z = row.values[entry] * scale[row.columns[entry]];
        values_[entry] = z * z;
      }
      add_weighted_row({values_, row.columns}, factors + i, sums);
    }
  }

 private:
  static constexpr std::size_t tile_row_count = 16;

  Row read_shifted_row(std::size_t i) {
    const Row row = reader_[tile_.first + i];
    if (shift_ == nullptr) return row;
    values_.resize(row.values.size());
    for (std::size_t entry = 0; entry < values_.size(); ++entry)
      values_[entry] = row.values[entry] - shift_[row.columns[entry]];
    return {values_, row.columns};
  }

  void add_weighted_row(Row row, const double* factors, double* sums) {
    if (columns_) {
      const std::size_t first =
          count_columns_below(row.columns, row.values.size(), columns_->first);
      const std::size_t last = count_columns_below(row.columns, row.values.size(), columns_->last);
      row = {row.values.subspan(first, last - first), row.columns + first};
    }
    for (std::size_t k = 0; k < output_count_; ++k) class_values_[k] = factors[k * tile_row_count];
    std::fill(class_values_.data() + output_count_, class_values_.data() + stride_, 0.0);
    run_kernels(add_row_kernels, row, class_values_.data(), sums);
  }

  /// Applies `kernels` to all classes, in groups of up to `max_vector_count` vectors.
  void run_kernels(const RowKernelFunction* kernels, Row row, const double* input,
                   double* output) const {
    for (std::size_t k = 0; k < stride_; k += max_vector_count * lanes_per_vector) {
      kernels[std::min(max_vector_count, (stride_ - k) / lanes_per_vector) - 1](
          row, input + k, stride_, output + k);
    }
  }

  std::unique_ptr<TileKernels> single_output_tiles_;
  RowReader reader_;
  const double* shift_;
  std::size_t output_count_;
  std::size_t stride_;
  RowRange tile_;
  std::optional<RowRange> columns_;  ///< Empty for all.
  PaddedVector class_values_;
  std::vector<double> values_;
};

}  // namespace

std::unique_ptr<TileKernels> create_class_tiles(const Matrix& x, std::span<const double> shift,
                                                std::size_t output_count) {
  return std::make_unique<SparseClassTiles>(x, shift, output_count);
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(create_class_tiles);

std::unique_ptr<TileKernels> make_sparse_class_tiles(const Matrix& x, std::span<const double> shift,
                                                     std::size_t output_count) {
  return HWY_DYNAMIC_DISPATCH(create_class_tiles)(x, shift, output_count);
}

}  // namespace gradfit::backend
#endif
