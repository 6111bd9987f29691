#pragma once

#include <cstddef>
#include <vector>

#include "core/padded.hpp"
#include "core/rows.hpp"
#include "reduction/sgd.hpp"

namespace gradfit::backend {

/// SGD with lazy updates for sparse rows: a step touches only the stored entries. The L2 penalty
/// common to all columns is applied to one scale factor. A column's other pending updates are
/// applied when it is next read.
class LazyStepper {
 public:
  LazyStepper(const SgdSettings& settings, SgdState& state);

  /// Returns the margin of `row`, and keeps its scaled entries for `add_gradient`.
  double compute_margin(Row row);
  /// Adds the row last passed to `compute_margin` to the batch gradient, times its weighted loss
  /// `derivative`.
  void add_gradient(double derivative);
  /// Applies the batch gradient with the learning rate `rate`, and clears it.
  void take_step(double rate);
  /// Adds the parameters to their running average. `step_count` is the number of averaged steps,
  /// including this one.
  void update_average(double step_count);
  /// Applies all pending updates, and writes the parameters to the state.
  void finish();

 private:
  /// The state of one column, stored together so that an access costs one cache miss.
  struct alignas(32) Column {
    double unscaled_coefficient;  ///< The coefficient divided by `factor_`.
    double scale;
    double extra_l2;       ///< The L2 penalty in excess of `shared_l2_`.
    double last_rate_sum;  ///< `SgdState::rate_sum` at the last update.
  };

  struct Entry {
    std::size_t column;
    double value;
  };

  /// Adds coefficient `j`'s contribution since its last update to `coefficient_sums_`.
  void update_coefficient_sum(std::size_t j);
  /// Applies the pending averaging, extra L2 and L1 updates to column `j`.
  void apply_pending_updates(std::size_t j);
  /// Multiplies every coefficient by `factor_`, and resets that to 1.
  void apply_factor();

  const SgdSettings& settings_;
  const ColumnScaling& scaling_;
  SgdState& state_;
  AlignedVector<Column> columns_;
  double factor_ = 1;
  double shared_l2_ = 0;
  bool has_shifts_ = false;
  bool has_extra_l2_ = false;

  /// The first `entry_count_` entries are the batch gradient. Those of the pending row follow.
  std::vector<Entry> gradient_;
  std::size_t entry_count_ = 0;
  std::size_t pending_entry_count_ = 0;
  double intercept_gradient_ = 0;

  double factor_sum_ = 0;  ///< The sum of `factor_` over the averaged steps.
  std::vector<double> last_factor_sums_;
  std::vector<double> coefficient_sums_;
  double averaged_step_count_ = 0;
  double total_averaged_step_count_ = 0;
};

}  // namespace gradfit::backend
