#pragma once

#include "linalg/panels.hpp"

namespace gradfit::linalg {

/// As `add_products`, but only for the columns of `output` from `first_column` on, which must be a
/// multiple of `panel_width`. It extends a Gram matrix whose leading columns are known.
void add_trailing_products(const Panels<double>& panels, std::size_t row_count,
                           std::size_t first_column, const ProductOutput<double>& output,
                           ThreadPool& thread_pool);

}  // namespace gradfit::linalg
