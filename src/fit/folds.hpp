#pragma once

#include <span>
#include <vector>

#include "data/data_source.hpp"
#include "gradfit/model.hpp"
#include "solver/cross_validation/folds.hpp"

namespace gradfit::model {

/// The cross-validation folds of the training rows. The rows are encoded once, but each fold
/// computes its own means, standard deviations, levels and class weights.
class RowFolds : public solver::Folds {
 public:
  /// Keeps a view of `model.options.plan.folds`. `train` selects the rows that `features`
  /// summarizes.
  RowFolds(const Model& model, DataSource& rows, Selection train, const Shape& shape,
           std::span<const ColumnSummary> features);

  [[nodiscard]] std::size_t get_fold_count() const override { return fold_count_; }
  [[nodiscard]] bool has_complementary_folds() const override { return has_shared_rows_; }
  [[nodiscard]] bool can_open_concurrently() const override { return rows_.is_resident(); }
  solver::FoldRows open_fold(std::size_t fold_index, bool needs_training_rows,
                             ThreadPool& thread_pool) override;
  void fill_unseen_levels(solver::Equations& equations,
                          std::span<const ColumnSummary> columns) const override;

 private:
  /// Returns the held-out rows or the training rows of a fold.
  std::unique_ptr<Dataset> select_fold_rows(std::size_t fold_index, bool is_held_out,
                                            Selection selection, ThreadPool& thread_pool) const;
  /// Returns the fold's own mean for each numeric feature that has imputed values.
  [[nodiscard]] std::vector<Imputation> compute_fold_imputations(
      std::span<const ColumnSummary> fold_features) const;

  std::span<const Column> columns_;
  const DesignInfo& design_;
  std::span<const Fold> explicit_folds_;
  std::size_t fold_count_;
  bool is_balanced_;
  bool has_classes_;
  bool needs_fold_summaries_;
  bool is_forward_chaining_;  ///< Whether each fold trains only on the rows before its own.
  bool has_shared_rows_ = true;
  DataSource& rows_;
  Selection train_selection_;
  std::size_t output_count_;
  std::span<const ColumnSummary> features_;
};

}  // namespace gradfit::model
