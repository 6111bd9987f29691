// Highway includes this file once per instruction set, so the include guard toggles.
#if defined(GRADFIT_LINALG_PRODUCTS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADFIT_LINALG_PRODUCTS_INL_HPP
#undef GRADFIT_LINALG_PRODUCTS_INL_HPP
#else
#define GRADFIT_LINALG_PRODUCTS_INL_HPP
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "linalg/panels.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::linalg::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
using Tag = hn::CappedTag<Real, Panels<Real>::panel_width>;
template <class Real>
constexpr std::size_t lanes = hn::MaxLanes(Tag<Real>());

/// The accumulator block is this many rows by three vectors. With its operands, it fills the 32
/// registers of AVX-512 or the 16 of other instruction sets.
constexpr std::size_t rows_per_block = lanes<double> == cache_line_doubles ? 8 : 4;
constexpr std::size_t vectors_per_block = 3;

/// The columns per parallel job: a multiple of the cache line and of the block width on every
/// instruction set.
template <class Real>
constexpr std::size_t strip_width = vectors_per_block * Panels<Real>::panel_width;

/// Stores `values` in a panel.
HWY_INLINE void store_packed(hn::Vec<Tag<double>> values, double* destination) {
  StoreU(values, Tag<double>(), destination);
}
HWY_INLINE void store_packed(hn::Vec<Tag<double>> values, float* destination) {
  constexpr hn::Rebind<float, Tag<double>> packed_tag;
  const auto is_significant = Gt(Abs(values), Set(Tag<double>(), min_packed_float));
  StoreU(DemoteTo(packed_tag, IfThenElseZero(is_significant, values)), packed_tag, destination);
}

/// The micro-kernel: accumulates the products of `rows_per_block` columns from `i` with
/// `VectorCount` vectors of columns from `j`, and adds them to `output`.
template <std::size_t VectorCount, class Real>
void multiply_block(const Panels<Real>& panels, std::size_t row_count, std::size_t i, std::size_t j,
                    const ProductOutput<Real>& output, PrefetchRange& prefetch_range) {
  constexpr Tag<Real> tag;
  constexpr std::size_t panel_width = Panels<Real>::panel_width;
  Real* block_start = output.values + i * output.stride + j;
  const Real* left = panels.data() + panels.get_offset(0, i);
  const Real* right[VectorCount];
  hn::Vec<Tag<Real>> block[rows_per_block][VectorCount];
  for (std::size_t v = 0; v < VectorCount; ++v) {
    right[v] = panels.data() + panels.get_offset(0, j + v * lanes<Real>);
    for (std::size_t r = 0; r < rows_per_block; ++r) {
      block[r][v] = Zero(tag);
      __builtin_prefetch(block_start + r * output.stride + v * lanes<Real>);
    }
  }
  const char* next = prefetch_range.next;
  const char* const end = prefetch_range.end;
  for (std::size_t row_offset = 0; row_offset < row_count * panel_width;
       row_offset += panel_width) {
    if (next < end) {
      __builtin_prefetch(next, 0, 2);
      next += cache_line_bytes;
    }
    hn::Vec<Tag<Real>> operands[VectorCount];
    for (std::size_t v = 0; v < VectorCount; ++v) operands[v] = LoadU(tag, right[v] + row_offset);
    for (std::size_t r = 0; r < rows_per_block; ++r) {
      const auto factor = Set(tag, left[row_offset + r]);
      for (std::size_t v = 0; v < VectorCount; ++v) {
        block[r][v] = MulAdd(factor, operands[v], block[r][v]);
      }
    }
  }
  prefetch_range.next = next;
  for (std::size_t r = 0; r < rows_per_block; ++r) {
    for (std::size_t v = 0; v < VectorCount; ++v) {
      Real* sum = block_start + r * output.stride + v * lanes<Real>;
      StoreU(MulAdd(block[r][v], Set(tag, output.sign), LoadU(tag, sum)), tag, sum);
    }
  }
}

/// Updates the strip of `output` columns that begins at `start`, from row `first_row` to the
/// diagonal.
template <class Real>
void multiply_strip(const Panels<Real>& panels, std::size_t row_count, std::size_t first_row,
                    std::size_t start, const ProductOutput<Real>& output,
                    PrefetchRange* optional_prefetch_range = nullptr) {
  PrefetchRange empty_range;
  PrefetchRange& prefetch_range =
      optional_prefetch_range != nullptr ? *optional_prefetch_range : empty_range;
  constexpr std::size_t step = vectors_per_block * lanes<Real>;
  const std::size_t end =
      std::min(start + strip_width<Real>, round_up(panels.get_column_count(), lanes<Real>));
  for (std::size_t first = start; first < end; first += step) {
    const std::size_t last = std::min(end, first + step);
    for (std::size_t i = first_row; i < std::min(last, panels.get_column_count());
         i += rows_per_block) {
      const std::size_t j = std::max(first, i / lanes<Real> * lanes<Real>);  // Upper triangle.
      const std::size_t vector_count = (last - j) / lanes<Real>;
      if (vector_count == 3) multiply_block<3>(panels, row_count, i, j, output, prefetch_range);
      if (vector_count == 2) multiply_block<2>(panels, row_count, i, j, output, prefetch_range);
      if (vector_count == 1) multiply_block<1>(panels, row_count, i, j, output, prefetch_range);
    }
  }
}

/// Calls `visit` with the first column of each strip of `width` columns in [`first`, `last`). The
/// order is descending, so that the most expensive strip starts first.
template <class Visitor>
void for_each_strip(std::size_t first, std::size_t last, std::size_t width, ThreadPool* thread_pool,
                    const Visitor& visit) {
  const std::size_t strip_count = (last - first + width - 1) / width;
  const auto visit_strip = [&](std::size_t index) {
    visit(first + (strip_count - 1 - index) * width);
  };
  if (thread_pool != nullptr && strip_count > 0)
    return thread_pool->for_each(strip_count, visit_strip);
  for (std::size_t index = 0; index < strip_count; ++index) visit_strip(index);
}

}  // namespace gradfit::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
