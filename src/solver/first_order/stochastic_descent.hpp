#pragma once

#include <cstdint>

#include "solver/first_order/run_log.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

struct StochasticSettings {
  RateSchedule schedule;
  Sampling sampling = Sampling::shuffle;
  double curvature = 0;    ///< Of the loss, for choosing the learning rate.
  double unit_weight = 1;  ///< A row of this weight steps at the unscaled rate.
  double momentum = 0;
  std::int64_t batch_size = 1;
  std::int64_t max_step_count = 0;       ///< For this call.
  std::int64_t first_averaged_step = 0;  ///< The first step of iterate averaging; 0 for none.
  /// The run ends after this many consecutive adaptive rate reductions without improvement.
  std::int64_t max_unimproved_reduction_count = 1;
  bool is_resumed = false;
};

/// Returns the maximum over the rows of weight times squared norm. Takes one pass.
double compute_max_squared_row_norm(Objective& objective);

/// Returns the largest learning rate at which even the mini-batch of highest curvature is expected
/// to be stable.
double compute_max_stable_rate(Objective& objective, const StochasticSettings& settings,
                               double max_squared_row_norm);

/// Stochastic gradient descent, with one row or mini-batch per step. After each epoch `log`
/// receives the objective on all rows. At a plateau the run ends, or the adaptive rate is reduced.
/// Returns the final parameters.
Vector run_sgd(Objective& objective, const StochasticSettings& settings, SgdState& state,
               RunLog& log);

}  // namespace gradfit::solver
