#pragma once

#include <optional>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// A directional derivative below this fraction of the sum of its absolute gradient and penalty
/// terms may be rounding error.
constexpr double directional_derivative_tolerance = 1e-13;

/// The point that a line search accepted.
struct LineSearchResult {
  Evaluation point;
  double length = 1;  ///< As a multiple of the full step.

  /// `point` contains all of `extra_sums` only after a full step.
  [[nodiscard]] bool is_full_step() const { return length == 1; }
};

/// Backtracking Armijo line search along `direction`, starting from the full step. Returns
/// `std::nullopt` if no step decreases the objective.
std::optional<LineSearchResult> run_line_search(Objective& objective, const Point& from,
                                                const Vector& direction,
                                                const LossEvaluation& extra_sums);

/// For an L1 penalty: extrapolates the full step `from` → `to` if most of the directional
/// derivative remains, at most until a coefficient reaches zero. Returns `std::nullopt` if that
/// does not decrease the objective.
std::optional<LineSearchResult> extend_step(Objective& objective, const Point& from,
                                            const Point& to, const Vector& direction,
                                            const LossEvaluation& extra_sums);

}  // namespace gradfit::solver
