#pragma once

#include <cstdint>
#include <functional>

#include "core/random.hpp"
#include "core/schedule.hpp"
#include "solver/first_order/run_log.hpp"
#include "solver/parameterization.hpp"

/// The defaults that batch and stochastic gradient descent share.
namespace gradfit::solver {

/// Returns the kind of learning-rate schedule that `options` sets or implies.
Schedule choose_schedule(const Options& options, std::int64_t epoch_count);

/// Returns the learning-rate schedule. Calls `compute_safe_rate` only if `options` sets no rate.
RateSchedule resolve_schedule(const Options& options, std::int64_t step_count,
                              std::int64_t epoch_count,
                              const std::function<double()>& compute_safe_rate);

/// Returns a detector of `epoch_count` epochs without an improvement of `options.tol`.
PlateauDetector make_plateau_detector(const Options& options, std::int64_t epoch_count);

/// Returns zeros, or for `Init::uniform` a uniform random value for each non-constant column.
Vector make_initial_theta(const Parameterization& parameterization, const Options& options,
                          Random& random);

}  // namespace gradfit::solver
