#pragma once

#include "linalg/cholesky.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// The Gram matrix of the inner products of `rows`, not yet factored. `thread_pool` may be null.
linalg::Cholesky compute_row_gram(const ScaledRows& rows, Index column_count,
                                  ThreadPool* thread_pool);

}  // namespace gradfit::solver
