#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "reduction/evaluation_point.hpp"
#include "reduction/kernels/backend_array.hpp"

namespace gradfit {

struct Batch;

/// Products of the Hessian at `point` with some directions, in one read of the rows.
struct HessianProduct {
  struct Result {
    std::vector<double> products;  ///< Σ c z (z·v) for each direction v.
    /// Σ c (z·u)(z·v) for each pair of directions, as an upper triangle. Because it is summed from
    /// the rows, it resolves curvatures far below the rounding error of the Hessian.
    std::vector<double> direction_gram;

    void merge(const Result& other);
  };

  Result compute(Batch& batch) const;
  [[nodiscard]] std::size_t estimate_result_size(std::size_t /*feature_count*/) const {
    return 2 * point.scaling->get_parameter_count() + directions.size();
  }

  EvaluationPoint point = {};
  std::span<const double> directions = {};  ///< Consecutive vectors.
  /// If not empty, the ascending indices of the only features that the directions and products
  /// cover, beside the intercept.
  std::span<const std::size_t> feature_indices = {};
  /// Optional `CurvatureCache::values` at `point`. They save time, and change no result.
  BackendArray cached_curvatures = {};
};

}  // namespace gradfit
