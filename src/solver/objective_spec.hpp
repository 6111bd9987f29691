#pragma once

#include <span>

#include "core/coded_columns.hpp"
#include "gradfit/options.hpp"
#include "loss/loss.hpp"

namespace gradfit::solver {

/// The options that define the objective function on a dataset.
struct ObjectiveSpec {
  LossSpec loss;
  Penalty penalty;  ///< A member that is still to be chosen equals `cross_validated`.
  bool has_intercept = true;
  bool standardizes = false;
  /// Every row has exactly one level of each of these. It affects only the choice of method.
  std::vector<LevelRange> categories = {};
  /// Multiplies both penalties of each feature. Empty if all are 1.
  std::span<const double> penalty_factors = {};
  /// A constant L2 penalty for the features whose factor is 0.
  double stabilizing_l2 = 0;

  [[nodiscard]] double get_penalty_factor(std::size_t feature) const {
    return penalty_factors.empty() ? 1 : penalty_factors[feature];
  }
};

inline ObjectiveSpec get_objective_spec(const Options& options) {
  return {get_loss_spec(options),
          {options.l1.value_or(0), options.l2.value_or(0)},
          options.intercept == true,
          options.standardize == true};
}

}  // namespace gradfit::solver
