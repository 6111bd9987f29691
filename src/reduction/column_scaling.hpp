#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace gradfit {

/// The affine map from stored rows x to the rows z that a solver sees: z = (x − shift) × scale,
/// followed by an intercept column that holds `scale.back()`. A column of scale 0 is excluded.
///
/// Kernels subtract the shift as they load a value, because centring after a sum would cancel. So
/// only a column that is stored in every row may have a nonzero shift.
///
/// The parameter of column j and output k is at index j × output_count + k.
struct ColumnScaling {
  std::vector<double> shift;  ///< One per feature.
  std::vector<double> scale;  ///< One per feature, then one for the intercept.
  double target_shift = 0;    ///< Subtracted from each target.
  double weight_scale = 1;    ///< Multiplies each row weight.
  std::size_t output_count = 1;
  /// The coefficient, in original units, of each feature of scale 0. Empty if all are 0.
  std::vector<double> fixed_coefficients = {};

  [[nodiscard]] std::size_t get_feature_count() const { return shift.size(); }
  [[nodiscard]] std::size_t get_column_count() const { return scale.size(); }
  [[nodiscard]] std::size_t get_parameter_count() const { return scale.size() * output_count; }
  [[nodiscard]] double get_fixed_coefficient(std::size_t column) const {
    return column < fixed_coefficients.size() ? fixed_coefficients[column] : 0;
  }
  /// Returns `shift`, or an empty span if every shift is 0.
  [[nodiscard]] std::span<const double> get_shifts_or_empty() const;
  /// Returns the scaling of the features at `feature_indices` and the intercept.
  [[nodiscard]] ColumnScaling select_features(std::span<const std::size_t> feature_indices) const;
};

/// Returns the power of two that brings `magnitude` near 1. Scaling by it adds no rounding error.
double compute_power_of_two_scale(double magnitude);

}  // namespace gradfit
