#pragma once

#include "solver/solve.hpp"

/// The first-order solvers. A run that does not diverge has the status `completed`; the caller
/// decides whether it converged. `start` may be empty.
namespace gradfit::solver {

/// Fits by full-batch gradient descent.
Solution solve_with_gradient_descent(const Problem& problem, const Options& options,
                                     const Equations& start, const Monitor& monitor);
/// Fits by stochastic or mini-batch gradient descent.
Solution solve_with_sgd(const Problem& problem, const Options& options, const Equations& start,
                        const Monitor& monitor);

}  // namespace gradfit::solver
