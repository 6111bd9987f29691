#include "fit/folds.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "design/categories.hpp"
#include "design/unseen_levels.hpp"
#include "model/classes.hpp"

namespace gradfit::model {
namespace {

bool has_imputed_values(const Column& column) { return column.is_quantity() && column.missing > 0; }

/// Whether each fold trains on exactly the rows that the other folds hold out.
bool is_partition(std::span<const Fold> folds) {
  std::size_t row_count = 0;
  for (const Fold& fold : folds) row_count += fold.test.size();
  std::vector<std::size_t> test_fold_indices(row_count, folds.size());
  for (std::size_t k = 0; k < folds.size(); ++k) {
    for (const std::size_t row : folds[k].test) {
      if (row >= row_count || std::exchange(test_fold_indices[row], k) < folds.size()) return false;
    }
  }
  for (std::size_t k = 0; k < folds.size(); ++k) {
    const std::vector<std::size_t>& train = folds[k].train;
    if (train.size() + folds[k].test.size() != row_count ||
        std::ranges::adjacent_find(train, std::greater_equal()) != train.end() ||
        std::ranges::any_of(train, [&](std::size_t row) {
          return row >= row_count || test_fold_indices[row] == k;
        })) {
      return false;
    }
  }
  return true;
}

}  // namespace

RowFolds::RowFolds(const Model& model, DataSource& rows, Selection train, const Shape& shape,
                   std::span<const ColumnSummary> features)
    : columns_(model.columns),
      design_(model.design),
      explicit_folds_(model.options.plan.folds),
      fold_count_(explicit_folds_.empty() ? model.options.folds.value() : explicit_folds_.size()),
      is_balanced_(!train.class_factors.empty()),
      has_classes_(model.is_classifier()),
      needs_fold_summaries_(model.options.standardize == true || !columns_.empty()),
      is_forward_chaining_(model.options.split_by.has_value()),
      has_shared_rows_(!is_forward_chaining_ &&
                       std::ranges::none_of(columns_, has_imputed_values) &&
                       is_partition(explicit_folds_)),
      rows_(rows),
      train_selection_(std::move(train)),
      output_count_(shape.output_count),
      features_(features) {
  train_selection_.class_factors.clear();
}

std::unique_ptr<Dataset> RowFolds::select_fold_rows(std::size_t fold_index, bool is_held_out,
                                                    Selection selection,
                                                    ThreadPool& thread_pool) const {
  if (!explicit_folds_.empty())
    return rows_.make_fold_dataset(
        is_held_out ? explicit_folds_[fold_index].test : explicit_folds_[fold_index].train,
        selection, output_count_, thread_pool);
  if (is_held_out) {
    selection.first = selection.last = static_cast<SplitId>(fold_index);
  } else if (is_forward_chaining_) {
    selection.first = static_cast<SplitId>(fold_index + 1);  // Larger identifiers are earlier.
  } else {
    selection.excluded = static_cast<SplitId>(fold_index);
  }
  return rows_.make_dataset(selection, output_count_, is_held_out, thread_pool);
}

// Missing cells hold the mean of all training rows. The missing indicator's mean is their fraction
// of the fold, so the mean of the fold's observed values follows.
std::vector<Imputation> RowFolds::compute_fold_imputations(
    std::span<const ColumnSummary> fold_features) const {
  std::vector<Imputation> imputations;
  for (const Term& term : design_.terms) {
    const std::optional<std::size_t> column_index = design::find_plain_column(design_, term);
    if (!column_index) continue;
    const Column& column = columns_[*column_index];
    const std::size_t j = term.first_feature;
    const double missing_fraction = has_imputed_values(column) ? fold_features[j + 1].mean : 1;
    const bool has_values = has_imputed_values(column) &&
                            (missing_fraction < 0.5 || fold_features[j + 1].max_abs_deviation > 0);
    const double mean = column.mean.value_or(0);
    if (has_values)
      imputations.push_back(
          {j, std::clamp(mean + (fold_features[j].mean - mean) / (1 - missing_fraction), column.low,
                         column.high)});
  }
  return imputations;
}

solver::FoldRows RowFolds::open_fold(std::size_t fold_index, bool needs_training_rows,
                                     ThreadPool& thread_pool) {
  Selection selection = train_selection_;
  solver::FoldRows rows;
  if (needs_training_rows || needs_fold_summaries_ || has_classes_)
    rows.train = select_fold_rows(fold_index, false, selection, thread_pool);
  if (has_classes_ && std::ranges::max(rows.train->compute_class_fractions()) == 1) {
    fail(
        "the training rows of fold {} have only one class; use fewer folds, or add rows of the "
        "others",
        fold_index + 1);
  }
  rows.columns = needs_fold_summaries_ ? rows.train->summarize_features()
                                       : std::vector(features_.begin(), features_.end());
  selection.imputations = compute_fold_imputations(rows.columns);
  if (!selection.imputations.empty()) {
    rows.train.reset();
    rows.train = select_fold_rows(fold_index, false, selection, thread_pool);
    rows.columns = rows.train->summarize_features();
  }
  design::mark_indicators(design_, rows.columns);
  if (is_balanced_ || (has_classes_ && is_forward_chaining_)) {
    // A class that the training rows lack gets the factor 0. Its held-out loss would be unbounded
    // for every penalty.
    selection.class_factors = compute_balancing_factors(rows.train->compute_class_fractions());
    for (double& factor : selection.class_factors)
      factor = is_balanced_ || factor == 0 ? factor : 1;
    if (!selection.class_index_map.empty()) {
      for (std::vector<double> factors = std::exchange(selection.class_factors, {});
           const double class_index : selection.class_index_map)
        selection.class_factors.push_back(factors[static_cast<std::size_t>(class_index)]);
    }
    rows.train = select_fold_rows(fold_index, false, selection, thread_pool);
  }
  rows.held_out = select_fold_rows(fold_index, true, selection, thread_pool);
  if (is_forward_chaining_ && rows.held_out->get_shape().row_count == 0) {
    fail("fold {} has only classes that no earlier row by @split_by has; lower @folds",
         fold_index + 1);
  }
  return rows;
}

void RowFolds::fill_unseen_levels(solver::Equations& equations,
                                  std::span<const ColumnSummary> columns) const {
  const std::vector means(std::from_range, columns | std::views::transform(&ColumnSummary::mean));
  design::for_each_category(design_, [&](const Term& /*term*/, LevelRange levels) {
    // The mean of an indicator is its level's fraction of the weight.
    const std::span weights = std::span(means).subspan(levels.first, levels.count);
    for (Equation& equation : equations)
      design::fill_absent_levels(levels, means, compute_mean_effect(equation, levels, weights),
                                 equation);
  });
}

}  // namespace gradfit::model
