#pragma once

#include <span>
#include <vector>

#include "solver/categories/level_matrix.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

/// The Hessian of a loss on a table with categories, without the penalty. It has three sets of
/// parameters: the *eliminated* levels of the largest category, the *remaining* levels of the
/// others, and the *dense* parameters of the numeric features and the intercept. The block of one
/// category is diagonal. Levels are in original units, and dense parameters in scaled units.
class GroupedHessian {
 public:
  /// The rows of the Hessian for one set of levels.
  struct Levels {
    /// Returns each level's entries for the dense parameters, in rows of a padded width.
    [[nodiscard]] ConstLevelMap get_dense_block() const {
      return {dense_values.data(), weights.size(), stride};
    }
    /// Returns the rows of these levels in `values`, times `factors`, in a padded width.
    [[nodiscard]] LevelMatrix gather(const Eigen::Ref<const DenseMatrix>& values,
                                     const Vector& factors) const;
    /// The inverse of `gather`.
    void scatter(const LevelMatrix& rows, const Vector& factors,
                 Eigen::Ref<DenseMatrix> values) const;

    std::vector<Index> parameter_indices;
    Vector scale;          ///< Converts a parameter to its coefficient. 0 if it is fixed.
    Vector inverse_scale;  ///< 0 if the parameter is fixed.
    Vector weights;        ///< The diagonal.
    AlignedVector<double> dense_values;
    Index stride = 0;
  };

  /// Moves from `sums`, which were computed for `categories` in that order.
  GroupedHessian(const Objective& objective, std::vector<LevelRange> categories,
                 LossEvaluation::Result& sums);

  /// Returns the diagonal, in scaled units.
  [[nodiscard]] Vector compute_diagonal() const;
  /// Returns vᵀ H v for each column v of `vectors`, which are in scaled units.
  [[nodiscard]] Vector compute_quadratic_forms(const DenseMatrix& vectors,
                                               ThreadPool& thread_pool) const;
  /// Returns the cells of the categories with the indices `first` < `second`, sorted by row.
  [[nodiscard]] std::span<const Cell> get_cells(std::size_t first, std::size_t second) const;

  std::vector<LevelRange> categories;
  /// For each category but the first, the index of its first level among the remaining levels.
  std::vector<Index> remaining_offsets;
  Levels eliminated;
  Levels remaining;
  std::vector<Index> dense_indices;
  SquareMatrix dense;
  CellMatrix eliminated_by_remaining;
  CellMatrix remaining_by_eliminated;
  CellMatrix remaining_by_remaining;  ///< Without the diagonal.

 private:
  void build_cell_matrices(ThreadPool& thread_pool);

  std::vector<CrossTabulation> tables_;
};

}  // namespace gradfit::solver
