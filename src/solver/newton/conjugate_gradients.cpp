#include "solver/newton/conjugate_gradients.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "linalg/cholesky.hpp"
#include "reduction/cost_model.hpp"

namespace gradfit::solver {

CgState run_conjugate_gradients(const LinearSystem& system, Vector rhs, double max_iterations,
                                const std::function<bool(const CgState&)>& should_stop) {
  Vector direction;
  system.precondition(rhs, direction);
  const double initial_squared_norm = rhs.dot(direction);
  CgState state{Vector::Zero(rhs.size()), std::move(rhs), initial_squared_norm,
                initial_squared_norm};
  // Pairs of a residual r and M⁻¹r / (rᵀM⁻¹r), where M is the preconditioner.
  std::vector<std::pair<Vector, Vector>> stored_residuals;
  for (Vector scratch = system.reorthogonalization_count > 0 ? direction : Vector();
       state.iteration_count < max_iterations; ++state.iteration_count) {
    state.is_finished =
        state.squared_residual_norm <= min_relative_squared_residual * initial_squared_norm ||
        should_stop(state);
    if (state.is_finished) break;
    if (stored_residuals.size() < system.reorthogonalization_count)
      stored_residuals.emplace_back(state.residual, scratch / state.squared_residual_norm);
    const double curvature = system.multiply(direction, scratch);
    if (!(curvature > 0)) break;
    const double length = state.squared_residual_norm / curvature;
    state.solution += length * direction;
    state.residual -= length * scratch;
    state.decrease += length * state.squared_residual_norm / 2;
    for (const auto& [residual, dual] : stored_residuals) {
      const double projection = linalg::dot(dual.data(), state.residual.data(), dual.size());
      linalg::axpy(-projection, residual.data(), residual.size(), state.residual.data());
    }
    system.precondition(state.residual, scratch);
    const double squared_norm = state.residual.dot(scratch);
    direction = scratch +
                squared_norm / std::exchange(state.squared_residual_norm, squared_norm) * direction;
  }
  return state;
}

std::size_t choose_reorthogonalization_count(const Dataset& dataset) {
  const Shape& shape = dataset.get_shape();
  constexpr double max_count = 100;
  constexpr double min_count = 10;  // Fewer would miss the highest-curvature directions.
  const double count =
      dataset.estimate_pass() / (3 * static_cast<double>(shape.get_parameter_count()));
  return count < min_count ? 0 : static_cast<std::size_t>(std::min(max_count, count));
}

}  // namespace gradfit::solver
