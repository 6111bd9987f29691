#pragma once

#include <algorithm>
#include <functional>

#include "reduction/dataset.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// The squared relative rounding error of a long dot product. CG diverges below this residual.
constexpr double min_relative_squared_residual = 1e-28;

/// Writes Hv to its second argument, and returns vᵀHv.
using HessianOperator = std::function<double(const Vector&, Vector&)>;

/// A symmetric positive semidefinite operator and its preconditioner.
struct LinearSystem {
  HessianOperator multiply;
  std::function<void(const Vector&, Vector&)> precondition;
  /// The number of initial residuals that later ones are reorthogonalized against. Without that,
  /// rounding error repeatedly reintroduces the high-curvature directions.
  std::size_t reorthogonalization_count = 0;
};

/// The state of conjugate gradients (CG) after `iteration_count` iterations.
struct CgState {
  Vector solution;
  Vector residual;
  double squared_residual_norm = 0;  ///< In the preconditioner's norm.
  double initial_squared_residual_norm = 0;
  double decrease = 0;  ///< The decrease of the quadratic that `solution` minimizes.
  double iteration_count = 0;
  bool is_finished = false;  ///< False if CG ended on the iteration limit or nonpositive curvature.
};

/// Solves H x = `rhs` by preconditioned CG from x = 0, until `should_stop` returns true, the
/// residual is rounding error, or `max_iterations` is reached.
CgState run_conjugate_gradients(const LinearSystem& system, Vector rhs, double max_iterations,
                                const std::function<bool(const CgState&)>& should_stop);

/// The number of residuals for which reorthogonalization costs a small fraction of a pass.
std::size_t choose_reorthogonalization_count(const Dataset& dataset);

/// The inexact-Newton forcing term: the factor by which CG must reduce the squared residual. It is
/// loose at a large `relative_gap`, where the Hessian changes too much for an exact step to help. A
/// lower `min_term` gives fewer final Newton steps, with more CG iterations each.
inline double compute_squared_forcing_term(double relative_gap, double min_term = 1e-3) {
  return std::clamp(relative_gap, min_term, 0.1);
}

}  // namespace gradfit::solver
