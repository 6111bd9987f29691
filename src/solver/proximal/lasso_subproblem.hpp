#pragma once

#include "reduction/cost_model.hpp"
#include "solver/function.hpp"
#include "solver/newton/conjugate_gradients.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/newton/woodbury_preconditioner.hpp"
#include "solver/proximal/support_factor.hpp"

/// Two solvers for the subproblem of a proximal Newton step, which is to minimise
/// gradient·Δ + ½ ΔᵀHΔ + Σ l1 |theta + Δ|. Both return Δ, which is exactly −theta where the new
/// coefficient is zero, and elsewhere keeps digits that theta + Δ would lose.
namespace gradfit::solver {

/// The terms of the subproblem other than H.
struct LassoSubproblem {
  Vector theta;
  Vector gradient;
  Vector l1;
};

struct DirectLassoSettings {
  /// Forming H squares the condition number, so it cannot resolve directions of very low curvature.
  /// If this is set, its Hessian-vector products are used for the final solve instead.
  HessianOperator multiply_on_rows = {};
  /// If coordinate descent reduces the squared residual by this factor, no exact solve follows.
  double forcing = 0;
  /// If set, it keeps the factor between calls with the same `hessian`.
  SupportFactor* factor = nullptr;
};

/// Solves the subproblem from the explicit `hessian`: coordinate descent proposes the signs, and
/// Cholesky solves for the values.
Vector compute_lasso_step(const LassoSubproblem& subproblem, const SquareMatrix& hessian,
                          const DirectLassoSettings& settings, ThreadPool& thread_pool);

/// The cost of `compute_lasso_step` in CPU cycles: about two full Cholesky factorisations.
inline double estimate_direct_solve_cost(std::size_t parameter_count) {
  return 2 * estimate_factorization(parameter_count);
}

struct OrthantCgSettings {
  double objective_value = 0;  ///< Sets the scale of the tolerance and of the damping.
  double damping = 0;          ///< Levenberg-Marquardt factor, for directions of low curvature.
  double min_forcing = 0;      ///< Lower limit of the forcing term of CG.
  /// If set, makes a preconditioner. Its argument is the vector to add to the diagonal.
  std::function<WoodburyPreconditioner(const Vector&)> make_woodbury_preconditioner = {};
};

struct InexactStep {
  Vector step;
  /// The decrease of the subproblem's value, divided by the decrease before signs were enforced.
  double retained_decrease_fraction = 0;
};

/// Solves the subproblem approximately from Hessian-vector products, by conjugate gradients within
/// the orthant of steepest descent.
InexactStep minimize_with_orthant_cg(const LassoSubproblem& subproblem,
                                     const HessianOperator& multiply,
                                     const JacobiPreconditioner& diagonal,
                                     const OrthantCgSettings& settings);

}  // namespace gradfit::solver
