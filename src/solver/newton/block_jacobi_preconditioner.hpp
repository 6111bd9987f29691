#pragma once

#include <optional>
#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/newton/hessian_approximation.hpp"

namespace gradfit::solver {

/// Preconditioner for the softmax Hessian with one Cholesky-factored diagonal block per class. It
/// costs a small fraction of the full factorization, and still removes the correlation between
/// columns.
class BlockJacobiPreconditioner {
 public:
  /// How to sample the blocks, or `std::nullopt` if they are too large to store or apply.
  static std::optional<HessianApproximation> choose_approximation(const Dataset& dataset);
  /// The cost of summing and factoring all blocks, in CPU cycles.
  static double estimate_cost(const Dataset& dataset, const HessianApproximation& approximation);

  /// `point.sums.hessian` must contain the blocks.
  BlockJacobiPreconditioner(const Objective& objective, const Evaluation& point);

  /// Writes the preconditioned `residual` to `out`.
  void solve(const Vector& residual, Vector& out) const;

 private:
  ThreadPool* thread_pool_;  ///< Null if the blocks are too small to solve in parallel.
  std::vector<linalg::Cholesky> factors_;
};

}  // namespace gradfit::solver
