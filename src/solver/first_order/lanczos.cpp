#include "solver/first_order/lanczos.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

#include "core/random.hpp"

namespace gradfit::solver {

double estimate_max_eigenvalue(Index size, const std::function<Vector(const Vector&)>& multiply) {
  constexpr Index max_step_count = 40;
  constexpr double relative_tolerance = 1e-6;  // Far below the three digits that messages show.
  Random random(0);
  Vector current = Vector::NullaryExpr(size, [&] { return random.draw_normal(); });
  current.normalize();
  Vector previous = Vector::Zero(size);
  Vector diagonal(max_step_count);
  Vector off_diagonal(max_step_count);
  Eigen::SelfAdjointEigenSolver<SquareMatrix> solver;
  double estimate = -infinity;
  for (Index step = 0; step < std::min(size, max_step_count); ++step) {
    Vector next = multiply(current);
    if (!next.allFinite()) return infinity;
    diagonal[step] = next.dot(current);
    next -= diagonal[step] * current + (step > 0 ? off_diagonal[step - 1] : 0) * previous;
    off_diagonal[step] = next.stableNorm();
    const double scale = std::max(diagonal.head(step + 1).cwiseAbs().maxCoeff(), min_normal);
    solver.computeFromTridiagonal(diagonal.head(step + 1) / scale, off_diagonal.head(step) / scale,
                                  Eigen::EigenvaluesOnly);
    const double previous_estimate =
        std::exchange(estimate, scale * solver.eigenvalues().maxCoeff());
    if (std::min(estimate - previous_estimate, off_diagonal[step]) <=
        relative_tolerance * std::abs(estimate))
      break;
    previous = std::exchange(current, next / off_diagonal[step]);
  }
  return estimate;
}

}  // namespace gradfit::solver
