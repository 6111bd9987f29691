#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/padded.hpp"
#include "reduction/evaluation_point.hpp"
#include "reduction/kernels/backend.hpp"
#include "reduction/scaled_rows.hpp"

namespace gradfit {

struct Batch;

enum class GradientKind {
  none,
  plain,
  compensated,  ///< The loss and gradient in double-double precision. For the squared loss only.
};

/// Selects, for each output, the `row_count` rows with the largest leverage estimate c‖z ×
/// metric‖².
struct TopRowSpec {
  std::size_t row_count = 0;
  std::span<const double> metric = {};  ///< One per feature.
  /// If not empty, the ascending indices of the only features to copy.
  std::span<const std::size_t> feature_indices = {};
};

/// What Hessian products at the same parameters need to use the curvature of an evaluation.
struct CurvatureCache {
  double damping = 0;
  /// `RowCurvatures` of all rows, so that products need not evaluate the loss. Empty unless the
  /// rows are resident.
  BackendArray values = {};
};

/// The loss Σ w ℓ, with any other sums that can share its one read of the rows.
struct LossEvaluation {
  /// The members that were not requested are empty or 0.
  struct Result {
    double loss = 0;
    double pearson = 0;              ///< Σ w derivative² / curvature
    std::vector<double> curvatures;  ///< Σ c, for each output.
    std::vector<double> gradient;
    std::vector<double> gradient_low;   ///< The low-order parts of a compensated gradient.
    std::vector<double> diagonal;       ///< Σ c z²
    std::vector<double> first_moments;  ///< Σ c z
    /// Σ c z zᵀ. Only the entries [i × size + j] with j ≥ i are valid. Class blocks are
    /// consecutive.
    AlignedVector<double> hessian;
    GroupedSums groups;                ///< The rest of the Hessian, if its spec has categories.
    std::vector<ScaledRows> top_rows;  ///< For each output.
    MarginChange max_margin_change;    ///< Along `step`.
    std::optional<CurvatureCache> curvature_cache;
    bool is_damped = false;

    [[nodiscard]] double sum_curvatures() const;
    void merge(const Result& other);
  };

  Result compute(Batch& batch) const;
  [[nodiscard]] std::size_t estimate_result_size(std::size_t feature_count) const;

  EvaluationPoint point = {};
  GradientKind gradient = GradientKind::none;
  std::optional<HessianSpec> hessian = {};
  std::optional<TopRowSpec> top_rows = {};
  std::span<const double> step = {};  ///< An optional change of `point.theta`.
  bool computes_diagonal = false;     ///< And `first_moments`.
  bool computes_pearson = false;
  bool caches_curvature = false;
};

/// Returns `CurvatureCache::values` at `point`, in one pass over `batch`.
BackendArray compute_row_curvatures(const EvaluationPoint& point, const Batch& batch);

}  // namespace gradfit
