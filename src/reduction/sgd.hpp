#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/path_recorder.hpp"
#include "core/random.hpp"
#include "core/schedule.hpp"
#include "gradfit/data.hpp"
#include "loss/loss.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit {

/// The settings of at most one epoch of stochastic gradient descent.
struct SgdSettings {
  LossSpec loss = {};
  const ColumnScaling* scaling = nullptr;  ///< Its `weight_scale` makes the typical weight 1.
  std::span<const double> l2 = {};         ///< Per column.
  std::span<const double> l1 = {};         ///< Per column; empty for none.
  RateSchedule schedule = {};
  double momentum = 0;
  std::size_t batch_size = 1;
  std::size_t row_count = 0;  ///< The number of rows to visit.
  Sampling sampling = Sampling::shuffle;
  std::int64_t first_averaged_step = 0;   ///< Counted from 1; 0 for no averaging.
  double max_derivative = 0;              ///< A larger loss derivative ends the run as diverged.
  PathRecorder* path_recorder = nullptr;  ///< Optional.

  /// Whether a step can update only the stored entries of its rows. Momentum updates every
  /// coefficient.
  [[nodiscard]] bool can_update_lazily(const Matrix& x) const {
    return x.is_sparse() && momentum == 0;
  }
};

/// The state that stochastic gradient descent carries from one epoch to the next.
struct SgdState {
  std::vector<double> theta;
  std::vector<double> velocity;
  std::int64_t step_count = 0;
  Random random{0};
  bool has_diverged = false;
  std::vector<double> average = {};
  /// For the cumulative L1 penalty (Tsuruoka, Tsujii and Ananiadou, 2009), which gives exact zeros:
  /// the sum of the rates so far, and the signed penalty applied to each parameter.
  double rate_sum = 0;
  std::vector<double> l1_applied = {};
  /// The indices of the rows of positive weight, as last shuffled. Empty before the first epoch.
  std::vector<std::size_t> row_order = {};
};

/// Returns the parameters that the run would return if it ended now.
inline std::span<const double> get_current_parameters(const SgdSettings& settings,
                                                      const SgdState& state) {
  return settings.first_averaged_step > 0 && state.step_count >= settings.first_averaged_step
             ? state.average
             : state.theta;
}

}  // namespace gradfit
