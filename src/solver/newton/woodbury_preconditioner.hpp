#pragma once

#include <cstddef>
#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

/// Approximates the Hessian by a diagonal plus the exact terms of the rows with the highest
/// leverage, and inverts it by the Woodbury identity with a rows × rows matrix. A few rows of large
/// norm (such as long documents) make any diagonal inaccurate, and with more columns than rows all
/// rows may be included. Under softmax, each class has its own factor.
class WoodburyPreconditioner {
 public:
  /// The largest row count whose factorization costs at most `budget` cycles, or 0 if none helps.
  static std::size_t choose_row_count(const Dataset& dataset, double budget);
  /// The cost of building the preconditioner from `row_count` rows, in CPU cycles.
  static double estimate_cost(const Dataset& dataset, std::size_t row_count);

  /// Whether the top rows in `sums` have enough of the total leverage to justify a factorization.
  static bool has_dominant_rows(const LossEvaluation::Result& sums, const Shape& shape);

  /// `diagonal` is the diagonal of the loss's Hessian, and `ridge` is added to it; an infinite
  /// `ridge` entry keeps its parameter fixed. If `shape` is not null, `ridge` is an L2 penalty, and
  /// `equalize_small_diagonal_entries` is applied.
  WoodburyPreconditioner(std::vector<ScaledRows> rows, const Vector& diagonal, const Vector& ridge,
                         const Shape* shape, ThreadPool& thread_pool);

  /// Writes the preconditioned `residual` to `out`.
  void solve(const Vector& residual, Vector& out) const;

 private:
  struct OutputFactor {
    ScaledRows rows;  ///< Scaled by `inverse_sqrt_diagonal`.
    Vector inverse_sqrt_diagonal;
    linalg::Cholesky factor;
  };

  ThreadPool* thread_pool_;
  std::vector<OutputFactor> outputs_;
};

/// Keeps the entries of `diagonal` that are largest relative to `penalty`, and replaces the others
/// by one common multiple of `penalty`. With more columns than rows, most directions have only the
/// penalty's curvature. CG solves that eigenvalue cluster in one iteration, but scaling each column
/// by its own diagonal entry would disperse it.
Vector equalize_small_diagonal_entries(const Vector& diagonal, const Vector& penalty,
                                       const Shape& shape);

}  // namespace gradfit::solver
