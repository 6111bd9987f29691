#include "linalg/matrix_product.hpp"

#include <algorithm>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/matrix_product.cpp"
#include <hwy/foreach_target.h>

#include "linalg/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::linalg::HWY_NAMESPACE {
namespace {

/// The accumulator block has this many rows of two vectors. With its operands it fills 15 of the 16
/// registers of AVX2.
constexpr std::size_t max_block_row_count = 6;
/// Two vectors of this many rows of the right factor stay in L1.
constexpr std::size_t max_band_depth = 256;
/// This many rows of the left factor's band stay in L2, beside the right factor.
constexpr std::size_t max_band_row_count = 10 * max_block_row_count;

/// One block of a product. `right` has two vectors per row, of which `column_count` entries count.
template <class Real>
struct ProductBlock {
  const Real* left;
  std::size_t left_stride;
  const Real* right;
  std::size_t right_stride;
  double* out;
  std::size_t out_stride;
  std::size_t depth;
  std::size_t column_count;
  bool accumulates;
};

/// Prefetches one address per call, `step` bytes after the previous one.
struct PrefetchCursor {
  const void* start;
  std::ptrdiff_t step;
  std::ptrdiff_t offset = 0;
};

/// Stores or adds `sum` at `column` of the output row `out`, in double precision.
template <class Real>
HWY_INLINE void store_sum(hn::Vec<Tag<Real>> sum, const ProductBlock<Real>& block,
                          std::size_t column, double* out) {
  constexpr Tag<double> tag;
  const auto store_doubles = [&](hn::Vec<Tag<double>> values, std::size_t index) HWY_ATTR {
    if (index >= block.column_count) return;
    StoreU(block.accumulates ? Add(values, LoadU(tag, out + index)) : values, tag, out + index);
  };
  if constexpr (std::is_same_v<Real, double>) {
    store_doubles(sum, column);
  } else {
    HWY_ALIGN Real values[lanes<Real>];
    Store(sum, Tag<Real>(), values);
    for (std::size_t lane = 0; lane < lanes<Real>; lane += lanes<double>)
      store_doubles(PromoteTo(tag, LoadU(hn::Rebind<Real, Tag<double>>(), values + lane)),
                    column + lane);
  }
}

/// The micro-kernel, for `row_count` ≤ `RowCount` rows.
template <std::size_t RowCount, class Real>
HWY_NOINLINE void multiply_rows(const ProductBlock<Real>& operands, std::size_t row_count,
                                PrefetchCursor& cursor) {
  if constexpr (RowCount > 1) {
    if (row_count < RowCount) return multiply_rows<RowCount - 1>(operands, row_count, cursor);
  }
  constexpr Tag<Real> tag;
  const ProductBlock<Real> block = operands;
  hn::Vec<Tag<Real>> low[RowCount];
  hn::Vec<Tag<Real>> high[RowCount];
  HWY_UNROLL(6)
  for (std::size_t r = 0; r < RowCount; ++r) {
    low[r] = high[r] = Zero(tag);
    prefetch(block.out + r * block.out_stride, 0);
    prefetch(block.out + r * block.out_stride, cache_line_bytes);
  }
  const auto [start, step, first_offset] = cursor;
  std::ptrdiff_t offset = first_offset;
  const Real* right = block.right;
  for (std::size_t t = 0; t < block.depth; ++t, right += block.right_stride, offset += step) {
    prefetch(start, offset);
    const auto right_low = Load(tag, right);
    const auto right_high = Load(tag, right + lanes<Real>);
    HWY_UNROLL(6)
    for (std::size_t r = 0; r < RowCount; ++r) {
      const auto factor = Set(tag, block.left[r * block.left_stride + t]);
      low[r] = MulAdd(factor, right_low, low[r]);
      high[r] = MulAdd(factor, right_high, high[r]);
    }
  }
  cursor.offset = offset;
  HWY_UNROLL(6)
  for (std::size_t r = 0; r < RowCount; ++r) {
    store_sum(low[r], block, 0, block.out + r * block.out_stride);
    store_sum(high[r], block, lanes<Real>, block.out + r * block.out_stride);
  }
}

/// Rounds `count` values, and the rest of their last vector, to single precision.
HWY_INLINE void demote_values(const double* values, std::size_t count, float* out) {
  constexpr Tag<double> tag;
  constexpr hn::Rebind<float, Tag<double>> float_tag;
  // Products of smaller values would often be subnormal, which is slow.
  const auto min_magnitude = Set(tag, 1e-28);
  for (std::size_t j = 0; j < count; j += lanes<double>) {
    const auto value = LoadU(tag, values + j);
    StoreU(DemoteTo(float_tag, IfThenZeroElse(Lt(Abs(value), min_magnitude), value)), float_tag,
           out + j);
  }
}

template <class Real>
void multiply_bands(const MatrixProduct& product, const PaddedMatrix<Real>& right) {
  constexpr std::size_t block_width = 2 * lanes<Real>;
  const std::size_t step_count = round_up(product.row_count, max_block_row_count) /
                                 max_block_row_count * product.depth *
                                 (round_up(product.column_count, block_width) / block_width);
  const auto [start, byte_count] = product.prefetch_region;
  PrefetchCursor cursor{byte_count > 0 ? start : product.left,
                        static_cast<std::ptrdiff_t>(std::min(
                            cache_line_bytes, (byte_count + step_count - 1) / step_count))};
  // Bands of equal depth avoid a short last one.
  const std::size_t band_count = round_up(product.depth, max_band_depth) / max_band_depth;
  const std::size_t band_depth =
      round_up((product.depth + band_count - 1) / band_count, cache_line_doubles);
  constexpr std::size_t band_stride = max_band_depth + cache_line_bytes / sizeof(float);
  [[maybe_unused]] HWY_ALIGN float
      demoted[std::is_same_v<Real, float> ? max_band_row_count * band_stride : 1];

  for (std::size_t first = 0; first < product.row_count; first += max_band_row_count) {
    const std::size_t row_count = std::min(max_band_row_count, product.row_count - first);
    for (std::size_t t = 0; t < product.depth; t += band_depth) {
      const std::size_t depth = std::min(band_depth, product.depth - t);
      const double* source = product.left + first * product.left_stride + t;
      const Real* left = nullptr;
      std::size_t left_stride = product.left_stride;
      if constexpr (std::is_same_v<Real, float>) {
        for (std::size_t r = 0; r < row_count; ++r)
          demote_values(source + r * product.left_stride, depth, demoted + r * band_stride);
        left = demoted;
        left_stride = band_stride;
      } else {
        left = source;
      }
      for (std::size_t j = 0; j < product.column_count; j += block_width) {
        for (std::size_t r = 0; r < row_count; r += max_block_row_count) {
          multiply_rows<max_block_row_count, Real>(
              {left + r * left_stride, left_stride, right.get_row(t) + j, right.get_stride(),
               product.out + (first + r) * product.out_stride + j, product.out_stride, depth,
               product.column_count - j, product.accumulates || t > 0},
              row_count - r, cursor);
        }
      }
    }
  }
}

/// Transposes a square block of one vector per row. Each round moves the even lanes of all rows
/// before the odd ones, and log₂(lanes) rounds give the transpose.
template <class BlockTag, class Real>
HWY_INLINE void transpose_block(BlockTag tag, const Real* source, std::size_t source_stride,
                                Real* destination, std::size_t destination_stride) {
  constexpr std::size_t size = hn::MaxLanes(BlockTag());
  hn::Vec<BlockTag> rows[size];
  for (std::size_t r = 0; r < size; ++r) rows[r] = Load(tag, source + r * source_stride);
  if constexpr (size > 1) {
    HWY_UNROLL(2)
    for (std::size_t width = 1; width < size; width *= 2) {
      hn::Vec<BlockTag> shuffled[size];
      for (std::size_t r = 0; r < size / 2; ++r) {
        shuffled[r] = ConcatEven(tag, rows[2 * r + 1], rows[2 * r]);
        shuffled[size / 2 + r] = ConcatOdd(tag, rows[2 * r + 1], rows[2 * r]);
      }
      for (std::size_t r = 0; r < size; ++r) rows[r] = shuffled[r];
    }
  }
  for (std::size_t r = 0; r < size; ++r) Store(rows[r], tag, destination + r * destination_stride);
}

template <class Real>
void transpose_blocks(const PaddedMatrix<Real>& source, std::size_t row_count,
                      std::size_t column_count, PaddedMatrix<Real>& destination) {
  constexpr hn::CappedTag<Real, 4> tag;  // Wider shuffles cost more per value.
  constexpr std::size_t size = hn::MaxLanes(tag);
  constexpr std::size_t line = cache_line_bytes / sizeof(Real);
  const std::size_t source_stride = source.get_stride();
  const std::size_t destination_stride = destination.get_stride();
  const Real* const from = source.get_row(0);
  Real* const to = destination.get_row(0);
  // Each cache line of `destination` is written completely before the next.
  for (std::size_t first = 0; first < row_count; first += line) {
    for (std::size_t j = 0; j < column_count; j += size) {
      for (std::size_t i = first; i < first + line; i += size) {
        transpose_block(tag, from + i * source_stride + j, source_stride,
                        to + j * destination_stride + i, destination_stride);
      }
    }
  }
}

}  // namespace

// This version of Highway cannot export a template.
void multiply_floats(const MatrixProduct& product, const PaddedMatrix<float>& right) {
  multiply_bands(product, right);
}
void multiply_doubles(const MatrixProduct& product, const PaddedMatrix<double>& right) {
  multiply_bands(product, right);
}
void transpose_floats(const PaddedMatrix<float>& source, std::size_t row_count,
                      std::size_t column_count, PaddedMatrix<float>& destination) {
  transpose_blocks(source, row_count, column_count, destination);
}
void transpose_doubles(const PaddedMatrix<double>& source, std::size_t row_count,
                       std::size_t column_count, PaddedMatrix<double>& destination) {
  transpose_blocks(source, row_count, column_count, destination);
}

}  // namespace gradfit::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::linalg {

HWY_EXPORT(multiply_floats);
HWY_EXPORT(multiply_doubles);
HWY_EXPORT(transpose_floats);
HWY_EXPORT(transpose_doubles);

void multiply(const MatrixProduct& product, const PaddedMatrix<float>& right) {
  HWY_DYNAMIC_DISPATCH(multiply_floats)(product, right);
}

void multiply(const MatrixProduct& product, const PaddedMatrix<double>& right) {
  HWY_DYNAMIC_DISPATCH(multiply_doubles)(product, right);
}

void transpose(const PaddedMatrix<float>& source, std::size_t row_count, std::size_t column_count,
               PaddedMatrix<float>& destination) {
  HWY_DYNAMIC_DISPATCH(transpose_floats)(source, row_count, column_count, destination);
}

void transpose(const PaddedMatrix<double>& source, std::size_t row_count, std::size_t column_count,
               PaddedMatrix<double>& destination) {
  HWY_DYNAMIC_DISPATCH(transpose_doubles)(source, row_count, column_count, destination);
}

}  // namespace gradfit::linalg
#endif
