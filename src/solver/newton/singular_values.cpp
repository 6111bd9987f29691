#include "solver/newton/singular_values.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>

#include "solver/parameter_layout.hpp"

namespace gradfit::solver {

bool can_compute_singular_values(const Objective& objective) {
  constexpr Index max_feature_count = 512;  // More would often cost more than the fit.
  return objective.is_quadratic() && objective.size() > 1 &&
         objective.size() <= max_feature_count + 1;
}

std::vector<double> compute_singular_values(Objective& objective, AlignedVector<double> hessian) {
  const Index size = objective.size();
  const Index feature_count = size - 1;
  if (hessian.empty()) hessian = objective.compute_sums({}, {.hessian = HessianSpec()}).hessian;

  SquareMatrix gram = compute_centered_gram(make_symmetric(hessian, size));
  // Convert to original units, relative to `max_unit` so that squares cannot overflow.
  const auto scale = as_vector(objective.get_scaling().scale).head(feature_count).array();
  Vector unit = (scale > 0).select(scale.inverse(), 0);
  const double max_unit = unit.maxCoeff();
  if (max_unit > 0) unit /= max_unit;
  gram = unit.asDiagonal() * gram * unit.asDiagonal();

  const Vector eigenvalues =
      Eigen::SelfAdjointEigenSolver<SquareMatrix>(gram, Eigen::EigenvaluesOnly).eigenvalues();
  const Vector values = eigenvalues.reverse().cwiseMax(0).cwiseSqrt() * max_unit *
                        std::sqrt(objective.get_shape().total_weight / 2);
  return {values.begin(), values.end()};
}

}  // namespace gradfit::solver
