#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/random.hpp"
#include "reduction/grouped_sums.hpp"
#include "solver/function.hpp"

namespace gradfit::solver {

/// An approximate Cholesky factor of one category's block of the Hessian, after eliminating another
/// category. That block is a graph Laplacian plus a non-negative diagonal. Eliminating a vertex
/// would join all its neighbours; a random tree with the same expectation replaces that clique, so
/// the factor stays sparse however the graph is connected (Kyng and Sachdeva, 2016).
class LaplacianFactor {
 public:
  /// The cycles to build a factor, per cell.
  static constexpr double cycles_per_cell = 300;

  /// `cells` are sorted by row. Their rows are the eliminated levels, which have the pivots
  /// 1 / `inverse_pivots`. `diagonal` is the block's diagonal before that elimination, and 0 for a
  /// fixed level.
  LaplacianFactor(std::span<const Cell> cells, const Vector& inverse_pivots,
                  const Eigen::Ref<const Vector>& diagonal, const ThreadPool& thread_pool);

  /// Applies the inverse in place to `values`, which has one row of a padded `width` per level.
  void solve(double* values, Index width) const;

 private:
  struct Edge {
    std::int32_t neighbor = 0;
    double weight = 0;
  };
  class Graph;

  std::vector<std::int32_t> order_;  ///< The levels in the order of elimination.
  std::vector<double> inverse_pivots_;
  std::vector<std::size_t> starts_{0};  ///< Of each step's entries in `multipliers_`.
  std::vector<Edge> multipliers_;
};

}  // namespace gradfit::solver
