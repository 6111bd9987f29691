#pragma once

#include <memory>
#include <span>

#include "reduction/kernels/backend.hpp"

namespace gradfit::backend {

/// Returns the kernels for one output on `x`, which must have a `CodedStorage`.
std::unique_ptr<TileKernels> make_coded_tiles(const Matrix& x, std::span<const double> shift);

/// As `Backend::sum_columns`, for a `CodedStorage` that `has_dense_numbers`. `backend` sums the
/// numeric features.
ColumnSums sum_coded_columns(const Backend& backend, const Data& data, RowRange rows,
                             const ColumnScaling& scaling, const ThreadPool& thread_pool);

}  // namespace gradfit::backend
