#include "solver/newton/nystrom_approximation.hpp"

#include <cmath>
#include <utility>

namespace gradfit::solver {

NystromApproximation::NystromApproximation(const JacobiPreconditioner& jacobi)
    : diagonal_(jacobi.diagonal + jacobi.curvatures[0] * jacobi.center.cwiseAbs2()) {
  if (!jacobi.has_intercept) return;
  // Centering removes the intercept's direction from CG, so it is added explicitly.
  Vector center = jacobi.center;
  center[center.size() - 1] = 1;
  add_direction(jacobi.curvatures[0] * center, jacobi.curvatures[0]);
}

void NystromApproximation::add_direction(const Vector& product, double curvature) {
  if (is_full() || !(curvature > 0)) return;
  const Vector row = product / std::sqrt(curvature);
  rows_.values.insert(rows_.values.end(), row.begin(), row.end());
  rows_.starts.push_back(rows_.values.size());
}

WoodburyPreconditioner NystromApproximation::make_preconditioner(ThreadPool& thread_pool) && {
  constexpr double ridge_fraction = 1e-3;  // The diagonal may be only an estimate.
  const Vector ridge = (diagonal_.array() > 0).select(ridge_fraction * diagonal_, HUGE_VAL);
  std::vector<ScaledRows> rows;
  rows.push_back(std::move(rows_));
  return {std::move(rows), diagonal_, ridge, nullptr, thread_pool};
}

}  // namespace gradfit::solver
