#pragma once

#include <span>

#include "core/interval.hpp"
#include "solver/objective.hpp"

/// Sign constraints as an exact penalty. A penalty on one sign only equals an L1 penalty plus a
/// linear term, so proximal Newton applies, which moves many coefficients to and from zero per
/// step.
namespace gradfit::solver {

/// Whether every finite bound is 0.
bool has_only_sign_constraints(std::span<const Interval> bounds);

/// The penalty Σ l1 |θ| + linear_term θ, which is 0 where θ satisfies the sign constraints.
struct ExactSignPenalty {
  /// The penalty is exact wherever the squared loss is below `loss`, because it then exceeds every
  /// gradient entry. `diagonal` is the diagonal of the loss Hessian.
  ExactSignPenalty(std::span<const Interval> bounds, const Vector& diagonal, double loss);

  Vector l1;
  Vector linear_term;
};

/// Returns an approximate constrained minimiser, starting from the feasible point `current`. It is
/// only a warm start, with no guarantee of optimality.
Vector minimize_with_exact_sign_penalty(const Objective& objective, Evaluation current,
                                        std::span<const Interval> bounds, double tolerance);

}  // namespace gradfit::solver
