#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "reduction/evaluation_point.hpp"

namespace gradfit {

struct Batch;

/// The loss gradients with respect to all coefficients, at several points whose nonzero
/// coefficients are among a few features. The margins need only those features, so all the
/// gradients share one read of the others. Resident rows only.
struct SupportGradients {
  struct Result {
    /// One per point, in the order of the parameters. The intercepts' entries are 0.
    std::vector<std::vector<double>> gradients;

    void merge(const Result& other);
  };

  Result compute(Batch& batch) const;

  LossSpec loss;
  const ColumnScaling* scaling = nullptr;        ///< Of all the features.
  std::span<const std::size_t> feature_indices;  ///< In ascending order, and not empty.
  /// For each point, the parameters of `feature_indices` and the intercept.
  std::vector<std::span<const double>> thetas = {};
};

}  // namespace gradfit
