#include "solver/inference/covariance.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/cholesky.hpp"
#include "solver/categories/grouped_spec.hpp"

namespace gradfit::solver {

FactoredHessian::FactoredHessian(Objective& objective, const Vector& theta, const HessianSpec& spec,
                                 CurvatureKind curvature) {
  // For small problems, compensated summation keeps the residuals accurate at little cost.
  const Shape& shape = objective.get_shape();
  const bool is_compensated =
      objective.is_quadratic() && shape.row_count * shape.get_parameter_count() < 100'000;
  point = objective.evaluate(
      theta, {.point = {.curvature = curvature},
              .gradient = is_compensated ? GradientKind::compensated : GradientKind::plain,
              .hessian = spec,
              .computes_pearson = true});
  if (point.sums.groups.is_incomplete) return;
  factor = std::make_unique<HessianFactor>(objective, point, HessianApproximation(),
                                           std::span<const Index>());
  factor->determine_rank(objective, point);
  // 1e-5 leaves 10 correct digits. Among many levels, the intercept's eigenvalue is the reference
  // level's fraction of the rows, and affects no other term.
  const double eigenvalue_threshold = spec.categories.empty() ? 1e-5 : 1e-7;
  is_ill_conditioned =
      factor->get_min_eigenvalue() < eigenvalue_threshold && objective.get_output_count() == 1;
}

Vector compute_quadratic_forms(Objective& objective, const Evaluation& point,
                               const DenseMatrix& vectors) {
  constexpr Index block_size = 32;  // A pass also computes every pairwise product.
  Vector quadratic_forms(vectors.cols());
  for (Index first = 0; first < quadratic_forms.size(); first += block_size) {
    const Index count = std::min(block_size, quadratic_forms.size() - first);
    quadratic_forms.segment(first, count) =
        objective.multiply_hessian(point, vectors.middleCols(first, count)).gram.diagonal();
  }
  return quadratic_forms;
}

SandwichEstimator::SandwichEstimator(Objective& objective, const Vector& theta,
                                     const HessianSpec& spec, bool uses_rows)
    : objective_(objective) {
  meat_.theta = theta;
  meat_.curvature = CurvatureKind::outer_product;
  if (uses_rows) return;
  meat_.sums =
      objective.compute_sums(theta, {.point = {.curvature = meat_.curvature}, .hessian = spec});
  meat_.grouped_hessian = extract_grouped_hessian(objective, meat_.sums);
  if (!spec.categories.empty()) meat_.sums = {};
}

Vector SandwichEstimator::compute_variances(const DenseMatrix& solutions) const {
  if (meat_.grouped_hessian)
    return compute_grouped_forms(*meat_.grouped_hessian, solutions, objective_.get_thread_pool());
  if (meat_.sums.hessian.empty()) return compute_quadratic_forms(objective_, meat_, solutions);
  const Index size = objective_.size();
  Vector variances = Vector::Zero(solutions.cols());
  objective_.get_thread_pool().for_each(variances.size(), [&](std::size_t term) {
    const double* v = solutions.col(static_cast<Index>(term)).data();
    for (Index i = 0; i < size; ++i) {
      const double* row = &meat_.sums.hessian[i * size + i];
      variances[static_cast<Index>(term)] +=
          v[i] * (2 * linalg::dot(row, v + i, size - i) - row[0] * v[i]);
    }
  });
  return variances;
}

bool is_unidentified(const Vector& contrast, const DenseMatrix& null_vectors) {
  constexpr double relative_tolerance = 1e-7;
  return std::ranges::any_of(null_vectors.colwise(), [&](const auto& vector) {
    return std::abs(contrast.dot(vector)) > relative_tolerance * contrast.template lpNorm<1>() *
                                                vector.template lpNorm<Eigen::Infinity>();
  });
}

double compute_variance_scale(const Objective& objective, const Evaluation& point,
                              double degrees_of_freedom) {
  const loss::Traits& traits = objective.get_loss_traits();
  if (!traits.has_dispersion) return 1 / objective.get_shape().total_weight;
  // The squared loss is the unit deviance; the other losses are half of it.
  return (traits.is_quadratic ? 2 * point.sums.loss : point.sums.pearson) / degrees_of_freedom;
}

double compute_huber_correction(double inlier_fraction, double rank, double row_count) {
  return std::pow(
      (1 + rank / row_count * (1 - inlier_fraction) / inlier_fraction) / inlier_fraction, 2);
}

}  // namespace gradfit::solver
