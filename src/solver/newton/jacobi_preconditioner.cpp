#include "solver/newton/jacobi_preconditioner.hpp"

#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Sums `terms` over the columns, separately for each output.
template <class Terms>
Vector sum_by_output(const Terms& terms, Index output_count) {
  if (output_count == 1) return Vector::Constant(1, terms.sum());
  Vector sums = Vector::Zero(output_count);
  for (Index first = 0; first < terms.size(); first += output_count)
    sums += terms.segment(first, output_count);
  return sums;
}

}  // namespace

Vector invert_or_zero(const Vector& values) {
  return (values.array() >= min_normal).select(values.cwiseInverse(), 0);
}

JacobiPreconditioner JacobiPreconditioner::from_evaluation(const Objective& objective,
                                                           const Evaluation& point) {
  const Parameterization& parameterization = objective.get_parameterization();
  const LossEvaluation::Result& sums = point.sums;
  const Index output_count = objective.get_output_count();
  JacobiPreconditioner result{objective.get_l2_weights(), Vector(objective.size()),
                              as_vector(sums.curvatures), objective.has_intercept()};
  const Vector inverse = invert_or_zero(result.curvatures);
  const bool is_measured = !sums.diagonal.empty();
  for (Index j = 0, i = 0; j < parameterization.mean.size(); ++j) {
    for (Index k = 0; k < output_count; ++k, ++i) {
      const double curvature = result.curvatures[k];
      const double uncentered =
          is_measured ? sums.diagonal[i] : curvature * parameterization.mean_square[j];
      const double mean =
          is_measured ? sums.first_moments[i] * inverse[k] : parameterization.mean[j];
      const double center = result.center[i] = j + 1 < parameterization.mean.size() ? mean : 0;
      result.diagonal[i] +=
          std::max(uncentered - curvature * center * center, min_relative_curvature * uncentered);
    }
  }
  return result;
}

JacobiPreconditioner JacobiPreconditioner::select_features(const FeatureSubset& subset) const {
  return {diagonal(subset.parameter_indices), center(subset.parameter_indices), curvatures,
          has_intercept};
}

double JacobiPreconditioner::compute_centered_squared_norm(const Vector& residual,
                                                           const Vector& weights) const {
  const Index output_count = curvatures.size();
  if (output_count == 1)
    return (residual - residual[residual.size() - 1] * center).cwiseAbs2().dot(weights);
  double squared_norm = 0;
  for (Index first = 0; first < residual.size(); first += output_count) {
    squared_norm += (residual.segment(first, output_count) -
                     residual.tail(output_count).cwiseProduct(center.segment(first, output_count)))
                        .cwiseAbs2()
                        .dot(weights.segment(first, output_count));
  }
  return squared_norm;
}

void JacobiPreconditioner::solve(const Vector& residual, const Vector& inverse, Vector& out) const {
  const Index output_count = curvatures.size();
  // The rank-one term: the intercept's residual or, without an intercept, the Sherman-Morrison
  // correction.
  Vector mean_component = residual.tail(output_count);
  if (!has_intercept) {
    Vector center_dot_residual = Vector::Zero(output_count);
    Vector center_norm = Vector::Zero(output_count);
    constexpr Index block_column_count = 512;  // A block stays in L1 cache for both sums.
    for (Index first = 0; first < residual.size(); first += block_column_count * output_count) {
      const Index count = std::min(block_column_count * output_count, residual.size() - first);
      const auto weighted =
          center.segment(first, count).cwiseProduct(inverse.segment(first, count));
      center_dot_residual +=
          sum_by_output(weighted.cwiseProduct(residual.segment(first, count)), output_count);
      center_norm +=
          sum_by_output(weighted.cwiseProduct(center.segment(first, count)), output_count);
    }
    mean_component = curvatures.array() * center_dot_residual.array() /
                     (1 + curvatures.array() * center_norm.array());
  }
  out.resize(residual.size());
  if (output_count == 1) out = (residual - mean_component[0] * center).cwiseProduct(inverse);
  for (Index first = 0; first < out.size() && output_count > 1; first += output_count) {
    out.segment(first, output_count) =
        (residual.segment(first, output_count) -
         mean_component.cwiseProduct(center.segment(first, output_count)))
            .cwiseProduct(inverse.segment(first, output_count));
  }
  if (has_intercept)
    out.tail(output_count) -= sum_by_output(center.cwiseProduct(out), output_count);
}

}  // namespace gradfit::solver
