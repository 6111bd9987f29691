#pragma once

#include <optional>

#include "solver/solve.hpp"

namespace gradfit::solver {

/// Fits the squared or logistic loss under a uniform L2 penalty to sparse rows with very many
/// columns, by preconditioned nonlinear conjugate gradients. An exact line search needs no pass, so
/// this takes about half the passes of Newton-CG. It needs no column summaries, and all its vector
/// algebra is parallel.
///
/// `options` must select the default solver, without L1, standardization, cross-validation or start
/// values. Returns `std::nullopt` for any other kind of problem. If the problem proves
/// ill-conditioned or not finite, the status is `stalled` and `solve` is needed. The equations are
/// then empty, or its start values.
std::optional<Solution> try_solve_wide_sparse(Dataset& dataset, const Options& options);

}  // namespace gradfit::solver
