#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "gradfit/design.hpp"

namespace gradfit {

/// Returns the number of functions in each piece of `basis`.
inline std::size_t get_basis_width(const Basis& basis) {
  return basis.pieces[0].coefficients[0].size();
}

/// Writes the `get_basis_width` functions that may be nonzero at `x` to `values`, and returns the
/// index of the first.
std::size_t evaluate_basis(const Basis& basis, double x, double* values);

/// One factor of a `FeatureProduct`. Its input is a number, a level index, or the argument of
/// `basis`.
struct ProductFactor {
  std::size_t input_index = 0;
  std::size_t level_count = 0;  ///< 0 unless the input is a level index.
  Basis basis = {};             ///< Has no functions unless the input is its argument.
};

/// The input rows and the output rows of a `FeatureProduct`. Both are row-major.
struct ProductTile {
  std::size_t row_count = 0;
  const double* inputs = nullptr;
  std::ptrdiff_t input_stride = 0;
  double* values = nullptr;
  std::size_t output_stride = 0;
};

/// The features of one term, as a function of one input per factor. Their values have the same bits
/// for every instruction set.
struct FeatureProduct {
  [[nodiscard]] std::size_t count_features() const;
  /// Returns the number of features that may be nonzero, which is the same for all inputs.
  [[nodiscard]] std::size_t count_entries() const;
  /// Writes those features to `values`, and their ascending indices to `feature_indices`. Returns
  /// their number.
  std::size_t compute_entries(const double* inputs, double* values,
                              std::int32_t* feature_indices) const;
  /// As `compute_entries`, for each row of `tile`. `feature_indices` has the layout of
  /// `tile.values`, and the indices start at `first_index` instead of `first_feature`.
  void write_entries(ProductTile tile, std::size_t first_index,
                     std::int32_t* feature_indices) const;
  /// Writes all features of each row of `tile`, including the zeros.
  void write_features(ProductTile tile) const;

  std::size_t first_feature = 0;
  std::vector<ProductFactor> factors;
};

}  // namespace gradfit
