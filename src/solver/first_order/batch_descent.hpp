#pragma once

#include <cstdint>

#include "core/schedule.hpp"
#include "solver/first_order/run_log.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

struct BatchSettings {
  RateSchedule schedule;
  double momentum = 0;
  std::int64_t max_step_count = 0;
  Tolerance tolerance;
};

/// Full-batch gradient descent, θ ← θ − η∇J, until a step changes the value by less than the
/// tolerance. With an L1 penalty, each step is followed by soft thresholding by η times the
/// parameter's penalty (ISTA). Returns the final parameters.
Vector run_gradient_descent(DifferentiableFunction& function, const Vector& start,
                            const BatchSettings& settings, RunLog& log);

}  // namespace gradfit::solver
