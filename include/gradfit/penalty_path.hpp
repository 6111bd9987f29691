#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "gradfit/cross_validation.hpp"
#include "gradfit/fit.hpp"

namespace gradfit {

/// The settings of `fit_penalty_path`. Each has the meaning of its namesake in `Options`.
struct PenaltyPathOptions {
  bool intercept = true;
  bool positive = false;
  double tol = 1e-10;
  std::int64_t max_iter = 1000;  ///< For each penalty.
  std::size_t threads = 0;
  /// The start of the first fit: the intercept, then the coefficients. It may be empty.
  std::vector<double> start = {};
};

/// Fits least squares with each of `penalties`, which apply to the coefficients of the unscaled
/// columns. Each fit is warm-started from the previous one, so the strongest penalty should be
/// first. `data` must be in host memory and have no offsets.
///
/// Never throws `FitFailure`, so check each `report.status`. Throws `Error` for invalid arguments,
/// and `Interrupted` if `monitor` cancels the call.
std::vector<TargetFit> fit_penalty_path(const Data& data, std::span<const Penalty> penalties,
                                        const PenaltyPathOptions& options = {},
                                        const Monitor& monitor = {});

}  // namespace gradfit
