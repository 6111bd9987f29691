#include "linalg/panels.hpp"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/panels.cpp"
#include <hwy/foreach_target.h>

#include "linalg/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::linalg::HWY_NAMESPACE {
namespace {

template <class Real>
void convert_and_pack_row(Panels<Real>& panels, std::size_t row, const double* values) {
  constexpr Tag<double> tag;
  Real* destination = panels.data() + panels.get_offset(row, 0);
  const std::size_t step = panels.get_offset(0, Panels<Real>::panel_width);
  for (const double* end = values + panels.get_stride(); values < end;
       values += Panels<Real>::panel_width, destination += step) {
    for (std::size_t j = 0; j < Panels<Real>::panel_width; j += lanes<double>)
      store_packed(LoadU(tag, values + j), destination + j);
  }
}

template <class Real>
void multiply_all_strips(const Panels<Real>& panels, std::size_t row_count,
                         const ProductOutput<Real>& output, ThreadPool* thread_pool,
                         PrefetchRange prefetch_range) {
  for_each_strip(0, panels.get_column_count(), strip_width<Real>, thread_pool,
                 [&](std::size_t start) {
                   multiply_strip(panels, row_count, 0, start, output,
                                  thread_pool == nullptr ? &prefetch_range : nullptr);
                 });
}

}  // namespace

// This version of Highway cannot export a template.
void pack_float_row(Panels<float>& panels, std::size_t row, const double* values) {
  convert_and_pack_row(panels, row, values);
}
void pack_double_row(Panels<double>& panels, std::size_t row, const double* values) {
  convert_and_pack_row(panels, row, values);
}
void add_float_products(const Panels<float>& panels, std::size_t row_count,
                        const ProductOutput<float>& output, ThreadPool* thread_pool,
                        PrefetchRange prefetch_range) {
  multiply_all_strips(panels, row_count, output, thread_pool, prefetch_range);
}
void add_double_products(const Panels<double>& panels, std::size_t row_count,
                         const ProductOutput<double>& output, ThreadPool* thread_pool,
                         PrefetchRange prefetch_range) {
  multiply_all_strips(panels, row_count, output, thread_pool, prefetch_range);
}

}  // namespace gradfit::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::linalg {

HWY_EXPORT(pack_float_row);
HWY_EXPORT(pack_double_row);
HWY_EXPORT(add_float_products);
HWY_EXPORT(add_double_products);

template <class Real>
void Panels<Real>::pack_row(std::size_t row, const double* values) {
  if constexpr (std::is_same_v<Real, float>) {
    HWY_DYNAMIC_DISPATCH(pack_float_row)(*this, row, values);
  } else {
    HWY_DYNAMIC_DISPATCH(pack_double_row)(*this, row, values);
  }
}

template <class Real>
void add_products(const Panels<Real>& panels, std::size_t row_count,
                  const ProductOutput<Real>& output, ThreadPool* thread_pool,
                  PrefetchRange prefetch_range) {
  if constexpr (std::is_same_v<Real, float>) {
    HWY_DYNAMIC_DISPATCH(add_float_products)(panels, row_count, output, thread_pool,
                                             prefetch_range);
  } else {
    HWY_DYNAMIC_DISPATCH(add_double_products)(panels, row_count, output, thread_pool,
                                              prefetch_range);
  }
}

template void Panels<float>::pack_row(std::size_t, const double*);
template void Panels<double>::pack_row(std::size_t, const double*);
template void add_products(const Panels<float>&, std::size_t, const ProductOutput<float>&,
                           ThreadPool*, PrefetchRange);
template void add_products(const Panels<double>&, std::size_t, const ProductOutput<double>&,
                           ThreadPool*, PrefetchRange);

}  // namespace gradfit::linalg
#endif
