#pragma once

#include <optional>
#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"

namespace gradfit::solver {

/// Preconditioner for the softmax Hessian of many classes, under an L2 penalty. It approximates
/// the diagonal block of class k by c (Σ + μμᵀ) plus the penalty, where c is the class's total
/// curvature, μ its curvature-weighted mean row, and Σ the covariance of the columns. That is a
/// Kronecker product plus one rank-one term per class, so classes of similar c share one Cholesky
/// factor.
class SharedCovariancePreconditioner {
 public:
  /// How to sample Σ, or `std::nullopt` if this preconditioner does not suit `objective`.
  static std::optional<HessianApproximation> choose_approximation(const Objective& objective);

  /// Computes Σ in one pass. `update` must be called before `solve`.
  SharedCovariancePreconditioner(Objective& objective, const HessianApproximation& approximation);

  /// Takes each class's c and μ from `jacobi`, and factors the blocks that have no factor yet.
  void update(const JacobiPreconditioner& jacobi);
  /// Discards the factors, which include the penalty.
  void clear_factors() { factors_.clear(); }
  /// Writes the preconditioned `residual` to `out`.
  void solve(const Vector& residual, Vector& out) const;

 private:
  /// The Cholesky factor of `curvature` × Σ plus the penalty.
  struct SharedFactor {
    double curvature = 0;
    linalg::Cholesky factor{0};
  };
  /// A few classes with the same factor, which one thread solves together.
  struct ClassGroup {
    std::size_t factor_index = 0;
    std::vector<Index> classes;
    DenseMatrix means = {};  ///< One column μ per class.
    /// Without an intercept: the factor's solution for each μ, scaled for Sherman-Morrison.
    DenseMatrix solved_means = {};
  };

  void assign_factors(const Vector& curvatures);
  void factorize(SharedFactor& shared, ThreadPool* thread_pool) const;
  void for_each_group(const std::function<void(std::size_t)>& work) const;

  const Objective* objective_;
  AlignedVector<double> covariance_;  ///< In the layout of `LossEvaluation::Result::hessian`.
  std::vector<SharedFactor> factors_;
  std::vector<ClassGroup> groups_;
  Vector inverse_curvatures_;
};

}  // namespace gradfit::solver
