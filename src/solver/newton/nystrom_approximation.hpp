#pragma once

#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/newton/woodbury_preconditioner.hpp"

namespace gradfit::solver {

/// A low-rank Nyström approximation of the Hessian from the first CG directions, for one output.
/// Columns with a few common factors give the Hessian a few large eigenvalues, which also inflate
/// its diagonal. CG finds those directions first, so their Hessian products cost nothing extra.
class NystromApproximation {
 public:
  static constexpr std::size_t max_rank = 11;  ///< Data seldom has more dominant factors.

  explicit NystromApproximation(const JacobiPreconditioner& jacobi);

  [[nodiscard]] bool is_full() const { return rows_.size() >= max_rank; }
  /// Adds a direction p that is conjugate to the earlier ones: `product` is Hp, `curvature` is
  /// pᵀHp.
  void add_direction(const Vector& product, double curvature);
  /// A preconditioner that is exact in the added directions and diagonal in the remainder.
  [[nodiscard]] WoodburyPreconditioner make_preconditioner(ThreadPool& thread_pool) &&;

 private:
  ScaledRows rows_;
  Vector diagonal_;  ///< Not centered.
};

}  // namespace gradfit::solver
