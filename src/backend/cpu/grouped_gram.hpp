#pragma once

#include <memory>

#include "reduction/kernels/backend.hpp"

namespace gradfit::backend {

/// Returns the kernel for a `spec` with categories. `backend` sums the numeric features' block.
std::unique_ptr<GramKernel> make_grouped_gram_kernel(const Backend& backend, const Matrix& x,
                                                     const Shape& shape,
                                                     const EvaluationPoint& point,
                                                     const HessianSpec& spec);

}  // namespace gradfit::backend
