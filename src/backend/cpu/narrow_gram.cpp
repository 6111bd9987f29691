#include "backend/cpu/narrow_gram.hpp"

#include <algorithm>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/narrow_gram.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

/// Small enough that the columns of a block stay in L1.
constexpr std::size_t rows_per_block = 64;
/// Products are accumulated in square blocks of this many columns, which fit in the registers of
/// every instruction set.
constexpr std::size_t block_width = 3;

/// Writes the scaled `rows` to `out` in column-major order, followed by the intercept column.
template <class Value>
void scale_columns(const DenseStorage<Value>& x, RowRange rows, const ColumnScaling& scaling,
                   double* out) {
  const std::size_t row_count = rows.size();
  const std::ptrdiff_t row_stride = x.row_stride;
  for (std::size_t j = 0; j < scaling.get_feature_count(); ++j, out += rows_per_block) {
    const Value* column = x.values + static_cast<std::ptrdiff_t>(rows.first) * row_stride +
                          static_cast<std::ptrdiff_t>(j) * x.column_stride;
    const double shift = scaling.shift[j];
    const double scale = scaling.scale[j];
    std::size_t i = 0;
    for (; row_stride == 1 && i + lanes <= row_count; i += lanes)
      store(Mul(Sub(load(column + i), broadcast(shift)), broadcast(scale)), out + i);
    for (; i < row_count; ++i)
      out[i] = (column[static_cast<std::ptrdiff_t>(i) * row_stride] - shift) * scale;
  }
  std::fill_n(out, rows_per_block, scaling.scale.back());
}

/// Adds the curvature-weighted products of `block_width` columns at `left` with as many at `right`
/// to `sums`.
void multiply_column_blocks(const double* left, const double* right, const double* curvatures,
                            std::size_t row_count, double* sums, std::size_t stride) {
  Vec block[block_width][block_width];
  for (std::size_t a = 0; a < block_width; ++a) {
    for (std::size_t b = 0; b < block_width; ++b)
      block[a][b] = load(sums + a * stride + b * cache_line_doubles);
  }
  for (std::size_t i = 0; i < row_count; i += lanes) {
    const Vec curvature = load(curvatures + i);
    // A row with zero curvature may contain any value, so it is masked.
    const auto is_active = Gt(curvature, Zero(tag));
    Vec right_values[block_width];
    for (std::size_t b = 0; b < block_width; ++b)
      right_values[b] = IfThenElseZero(is_active, load(right + b * rows_per_block + i));
    for (std::size_t a = 0; a < block_width; ++a) {
      const Vec factor =
          IfThenElseZero(is_active, Mul(curvature, load(left + a * rows_per_block + i)));
      for (std::size_t b = 0; b < block_width; ++b)
        block[a][b] = MulAdd(factor, right_values[b], block[a][b]);
    }
  }
  for (std::size_t a = 0; a < block_width; ++a) {
    for (std::size_t b = 0; b < block_width; ++b)
      store(block[a][b], sums + a * stride + b * cache_line_doubles);
  }
}

}  // namespace

void add_narrow_rows(const Matrix& x, const ColumnScaling& scaling, RowRange tile,
                     const double* curvatures, PaddedVector& columns, PaddedVector& sums) {
  const std::size_t size = round_up(scaling.get_column_count(), block_width);
  if (columns.size() == 0) columns = PaddedVector(size * rows_per_block);
  for (std::size_t first = tile.first; first < tile.last;
       first += rows_per_block, curvatures += rows_per_block) {
    const RowRange rows{first, std::min(tile.last, first + rows_per_block)};
    if (const auto* floats = std::get_if<DenseStorage<float>>(&x.storage)) {
      scale_columns(*floats, rows, scaling, columns.data());
    } else {
      scale_columns(std::get<DenseStorage<double>>(x.storage), rows, scaling, columns.data());
    }
    for (std::size_t j = 0; j < size; j += block_width) {
      for (std::size_t l = j; l < size; l += block_width) {
        multiply_column_blocks(&columns[j * rows_per_block], &columns[l * rows_per_block],
                               curvatures, rows.size(),
                               &sums[(j * NarrowGram::max_column_count + l) * cache_line_doubles],
                               NarrowGram::max_column_count * cache_line_doubles);
      }
    }
  }
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(add_narrow_rows);

NarrowGram::NarrowGram(const Matrix& x, const ColumnScaling& scaling)
    : x_(x),
      scaling_(&scaling),
      sums_(std::min(max_column_count, scaling.get_column_count() + 2) * max_column_count *
            cache_line_doubles) {}

void NarrowGram::add_tile(RowRange tile, const double* curvatures) {
  HWY_DYNAMIC_DISPATCH(add_narrow_rows)(x_, *scaling_, tile, curvatures, columns_, sums_);
}

void NarrowGram::merge(const NarrowGram& other) {
  for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
}

void NarrowGram::write_upper_triangle(double* triangle) const {
  const std::size_t size = scaling_->get_column_count();
  for (std::size_t j = 0; j < size; ++j) {
    for (std::size_t l = j; l < size; ++l) {
      const double* partial_sums = sums_.data() + (j * max_column_count + l) * cache_line_doubles;
      triangle[j * size + l] =
          std::accumulate(partial_sums, partial_sums + cache_line_doubles, 0.0);
    }
  }
}

}  // namespace gradfit::backend
#endif
