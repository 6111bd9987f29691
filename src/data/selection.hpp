#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "core/owned_rows.hpp"
#include "data/split_plan.hpp"
#include "reduction/operations/separation_counts.hpp"

namespace gradfit {

/// A replacement for the missing values of `feature`. The next feature is its missing indicator.
struct Imputation {
  std::size_t feature = 0;
  double value = 0;
};

/// The rows whose `SplitId` is in [`first`, `last`] and is not `excluded`, and the transformations
/// to apply to them for a fit.
struct Selection {
  SplitId first = 0;
  SplitId last = always_training_split;
  std::optional<SplitId> excluded = {};
  std::vector<double> class_factors = {};    ///< Multiply the row weights, by class.
  std::vector<double> class_index_map = {};  ///< The new index of each class.
  std::vector<Imputation> imputations = {};
  /// The rows that these improve are excluded.
  std::vector<SeparationCounts> separating_directions = {};

  static Selection from_split(SplitId split_id) { return {split_id, split_id}; }
  [[nodiscard]] bool reads_features() const {
    return !imputations.empty() || !separating_directions.empty();
  }
  [[nodiscard]] bool contains(SplitId split_id) const {
    return first <= split_id && split_id <= last && split_id != excluded;
  }
};

/// A `Selection` applied to rows. Unless the rows are copied, the unselected ones remain with
/// weight 0.
class RowView {
 public:
  /// If `weights` is not empty, it replaces the row weights.
  RowView(const SplitRows& rows, const Selection& selection, std::vector<double> weights = {});
  RowView(const RowView&) = delete;
  RowView& operator=(const RowView&) = delete;

  /// Removes leading and trailing rows of weight 0. If more than half of the rest have weight 0,
  /// copies the others, which makes repeated passes cheaper.
  void compact();

  Data data;

 private:
  /// Copies the rows of positive weight, and applies `imputations` to the copy.
  void copy_rows(std::span<const Imputation> imputations);

  std::vector<double> weights_;
  std::vector<double> y_;
  OwnedRows copy_;
};

}  // namespace gradfit
