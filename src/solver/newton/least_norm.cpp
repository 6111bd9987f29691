#include "solver/newton/least_norm.hpp"

#include <Eigen/QR>
#include <algorithm>

#include "solver/parameter_layout.hpp"

namespace gradfit::solver {

Collinearity project_to_least_norm(const Parameterization& parameterization,
                                   DenseMatrix null_vectors, const Vector& theta) {
  // Smaller entries are rounding error, which a column in tiny units would magnify in the norm.
  constexpr double relative_cutoff = 1e-9;
  for (auto vector : null_vectors.colwise()) {
    const double cutoff = relative_cutoff * vector.cwiseAbs().maxCoeff();
    vector = (vector.array().abs() > cutoff).select(vector, 0);
  }
  Collinearity result;
  const auto output_count = static_cast<Index>(parameterization.scaling.output_count);
  result.redundant_count = null_vectors.cols() / std::max<Index>(1, output_count - 1);
  std::vector<Index> row_indices;
  for (Index j = 0; (j + 1) * output_count < theta.size(); ++j) {
    if (null_vectors.middleRows(j * output_count, output_count).isZero(0)) continue;
    result.feature_indices.push_back(j);
    for (Index k = 0; k < output_count; ++k) row_indices.push_back(j * output_count + k);
  }
  if (result.feature_indices.empty()) return result;

  // Householder QR is stable for any range of weights if the rows are in descending weight order.
  const Vector penalty_scale = repeat_per_output(parameterization.penalty_scale, output_count);
  std::ranges::stable_sort(row_indices, std::greater(), [&](Index j) { return penalty_scale[j]; });
  const Vector weight = penalty_scale(row_indices) / penalty_scale[row_indices.front()];
  DenseMatrix weighted = weight.asDiagonal() * null_vectors(row_indices, all_indices);
  const Vector scale = weighted.cwiseAbs().colwise().maxCoeff().cwiseInverse();
  weighted = weighted * scale.asDiagonal();
  const Vector target = weight.cwiseProduct(theta(row_indices));
  const Vector null_coefficients = Eigen::ColPivHouseholderQR<DenseMatrix>(weighted).solve(target);
  const Vector projected_theta = theta - null_vectors * scale.cwiseProduct(null_coefficients);
  if (projected_theta.allFinite()) result.least_norm_theta = projected_theta;
  return result;
}

}  // namespace gradfit::solver
