#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/coded_columns.hpp"
#include "loss/loss.hpp"
#include "reduction/column_scaling.hpp"

namespace gradfit {

/// Everything that determines each row's loss and derivatives. It borrows `scaling` and `theta`.
///
/// The reductions write z for a scaled row, w for its scaled weight, and c for w times its
/// curvature. Under softmax, c is a matrix over the classes.
struct EvaluationPoint {
  LossSpec loss = {};
  const ColumnScaling* scaling = nullptr;
  std::span<const double> theta = {};  ///< The parameters, in scaled units. Empty for zeros.
  CurvatureKind curvature = CurvatureKind::observed;
  /// The multiple of the loss's `compute_damping_curvature` that is added to each curvature.
  double damping = 0;
  /// Whether margins and gradients may be computed in single precision. Such a pass can shape a
  /// step, but cannot verify convergence.
  bool allows_single_precision = false;
};

/// How to form the Hessian Σ c z zᵀ.
struct HessianSpec {
  bool has_class_blocks_only = false;  ///< Omits the blocks that couple two classes.
  bool allows_single_precision = false;
  /// If not empty, the Hessian is estimated from a sample. Each output adds its rate × c‖z‖² to a
  /// row's inclusion probability, so the few rows of a rare column or class are all kept.
  std::vector<double> sampling_rates = {};
  double sampled_fraction = 1;  ///< The fraction of the rows that these rates are expected to keep.
  /// If not empty, the ascending indices of the only features to cover, beside the intercept.
  std::span<const std::size_t> feature_indices = {};
  /// If not empty, the Hessian covers only the other features and the intercept, and the rows of
  /// these levels are `GroupedSums`. It requires one output, and excludes the options above.
  std::vector<LevelRange> categories = {};
  std::size_t max_cell_count = 0;  ///< As in `GroupedSums`.
};

}  // namespace gradfit
