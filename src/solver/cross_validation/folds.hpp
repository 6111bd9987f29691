#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "reduction/dataset.hpp"
#include "solver/equations.hpp"

namespace gradfit::solver {

/// The datasets of one fold, preprocessed with statistics of its training rows only.
struct FoldRows {
  std::unique_ptr<Dataset> train;
  std::unique_ptr<Dataset> held_out;
  std::vector<ColumnSummary> columns;
};

/// Supplies the folds of a cross-validation.
class Folds {
 public:
  virtual ~Folds() = default;

  [[nodiscard]] virtual std::size_t get_fold_count() const = 0;
  /// Whether each fold trains on exactly the rows that the others hold out, preprocessed
  /// identically.
  [[nodiscard]] virtual bool has_complementary_folds() const = 0;
  /// Whether several folds may be open at once.
  [[nodiscard]] virtual bool can_open_concurrently() const = 0;
  /// Returns the rows of `fold`. Without `needs_training_rows`, the training rows may be omitted.
  virtual FoldRows open_fold(std::size_t fold, bool needs_training_rows,
                             ThreadPool& thread_pool) = 0;
  /// Sets the coefficients of the levels that are absent from a fold's `columns` to the effect that
  /// prediction gives an unseen level.
  virtual void fill_unseen_levels(Equations& equations,
                                  std::span<const ColumnSummary> columns) const = 0;
};

}  // namespace gradfit::solver
