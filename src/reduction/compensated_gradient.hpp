#pragma once

#include "gradfit/data.hpp"
#include "reduction/operations/loss_evaluation.hpp"

namespace gradfit {

/// Returns the squared loss and its gradient, summed over `rows` in double-double precision. This
/// scalar loop is many times slower than the kernels.
LossEvaluation::Result compute_compensated_gradient(const Data& data, RowRange rows,
                                                    const EvaluationPoint& point);

}  // namespace gradfit
