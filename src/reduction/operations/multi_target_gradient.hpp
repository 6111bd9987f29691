#pragma once

#include <span>
#include <vector>

#include "gradfit/data.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit {

struct Batch;

/// The squared loss and its gradient for several targets, in place of the batch's own. Below, r is
/// a target minus its shift and its margin. Each vector holds one target's values after another's.
///
/// `targets` and `residuals` have an entry per row, so the rows must be resident.
struct MultiTargetGradient {
  struct Result {
    std::vector<double> losses;             ///< Σ w r²
    std::vector<double> residual_products;  ///< Σ w r z, which is −½ of the gradient.

    void merge(const Result& other);
  };

  Result compute(Batch& batch) const;

  const ColumnScaling* scaling = nullptr;
  DenseStorage<double> targets;        ///< One column per target.
  std::span<const double> shifts;      ///< One per target.
  std::span<const double> theta = {};  ///< Empty for zeros.
  /// If not empty, it receives each row's r, and `Result::residual_products` is empty.
  std::span<double> residuals = {};
};

}  // namespace gradfit
