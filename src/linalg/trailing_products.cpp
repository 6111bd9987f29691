#include "linalg/trailing_products.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/trailing_products.cpp"
#include <hwy/foreach_target.h>

#include "linalg/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::linalg::HWY_NAMESPACE {

void multiply_trailing_strips(const Panels<double>& panels, std::size_t row_count,
                              std::size_t first_column, const ProductOutput<double>& output,
                              ThreadPool& thread_pool) {
  for_each_strip(first_column, panels.get_column_count(), strip_width<double>, &thread_pool,
                 [&](std::size_t start) { multiply_strip(panels, row_count, 0, start, output); });
}

}  // namespace gradfit::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::linalg {

HWY_EXPORT(multiply_trailing_strips);

void add_trailing_products(const Panels<double>& panels, std::size_t row_count,
                           std::size_t first_column, const ProductOutput<double>& output,
                           ThreadPool& thread_pool) {
  HWY_DYNAMIC_DISPATCH(multiply_trailing_strips)
  (panels, row_count, first_column, output, thread_pool);
}

}  // namespace gradfit::linalg
#endif
