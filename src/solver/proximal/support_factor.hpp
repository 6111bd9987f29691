#pragma once

#include <vector>

#include "linalg/cholesky.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// The Cholesky factor of a Hessian restricted to the support, scaled to a unit diagonal. It is
/// updated in O(size²) time for each parameter that enters or leaves the support. All indices are
/// into `hessian`. Between calls only its diagonal may change, which `solve` can then ignore.
class SupportFactor {
 public:
  /// Whether `update` can start from the current factor.
  [[nodiscard]] bool is_reusable() const { return is_reusable_; }
  /// Returns the cycles that `update` would take.
  [[nodiscard]] double estimate_update(const std::vector<Index>& support) const;
  /// Makes this the factor of `support`. Returns the parameters that it omits because they are
  /// nearly dependent on the others.
  std::vector<Index> update(const SquareMatrix& hessian, const std::vector<Index>& support,
                            ThreadPool& thread_pool);
  /// Factors `support` with `ridge` added to the unit diagonal. `update` cannot reuse the result.
  void factorize_with_ridge(const SquareMatrix& hessian, const std::vector<Index>& support,
                            double ridge, ThreadPool& thread_pool);
  /// Removes the parameter `index` from the factor.
  void remove_parameter(Index index);
  /// Returns H⁻¹ `residual` on the factored parameters, and 0 for the others.
  [[nodiscard]] Vector solve(const Vector& residual) const;

 private:
  /// Returns the cycles to add and remove the parameters by which `support` differs.
  [[nodiscard]] double estimate_changes(const std::vector<Index>& support) const;
  void factorize(const SquareMatrix& hessian, const std::vector<Index>& support, double ridge,
                 double pivot_threshold, ThreadPool& thread_pool);
  /// Discards the rows of removed parameters, and leaves `free_row_count` unused rows.
  void compact(std::size_t free_row_count);
  void append_parameters(const SquareMatrix& hessian, const std::vector<Index>& indices,
                         ThreadPool& thread_pool);

  static constexpr Index none = -1;

  linalg::Cholesky factor_;        ///< The rows from `parameters_.size()` on are zero.
  std::vector<Index> parameters_;  ///< Of each row of `factor_`, or `none` if it was removed.
  std::vector<Index> rows_;        ///< Of each parameter, or `none`.
  Vector scale_;                   ///< Of each parameter: the inverse root of its diagonal entry.
  bool is_reusable_ = false;
};

}  // namespace gradfit::solver
