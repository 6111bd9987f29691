#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "data/target_summary.hpp"

namespace gradfit {

/// The split that a row belongs to. A value below the three constants is the index of the
/// cross-validation fold that holds out this training row.
using SplitId = std::uint32_t;
constexpr SplitId test_split = UINT32_MAX;
constexpr SplitId validation_split = test_split - 1;
constexpr SplitId always_training_split =
    test_split - 2;  ///< A training row that no fold holds out.

/// Returns the index of the last of the sorted, non-empty `items` whose projection is at most
/// `key`, or 0 if there is none. Unlike `std::upper_bound`, it has no branch that random keys
/// mispredict.
template <class Item, class Projection = std::identity>
std::size_t find_last_at_most(std::span<Item> items, std::uint64_t key, Projection project = {}) {
  std::size_t index = 0;
  for (std::size_t count = items.size(); count > 1; count -= count / 2)
    index += std::invoke(project, items[index + count / 2]) <= key ? count / 2 : 0;
  return index;
}

/// Assigns rows to splits by intervals of a 64-bit key, which is a hash of the row's group or has
/// the order of its time.
struct KeyIntervals {
  /// Assigns `first_key`, which must exceed those of earlier calls, and all larger keys to
  /// `split_id`.
  void append(std::uint64_t first_key, SplitId split_id);
  /// Returns the split of each of `keys`, or nothing if there are no intervals.
  [[nodiscard]] std::vector<SplitId> find_splits(std::span<const std::uint64_t> keys) const;

  std::vector<std::uint64_t> first_keys;
  std::vector<SplitId> split_ids;
};

/// A random stratified split into training, validation and test sets and folds, with exact counts
/// per class. A row's split depends only on how many rows of its class precede it, so it does not
/// depend on how the rows are stored.
struct SplitPlan {
  /// The split sizes for the rows of positive weight of one class, or of all rows if there are no
  /// classes.
  struct Stratum {
    std::size_t row_count = 0;
    std::size_t test_count = 0;
    std::size_t validation_count = 0;
  };

  std::vector<double> class_values;  ///< The target of each class, ascending unless there are two.
  std::vector<Stratum> strata;  ///< Empty if all rows are training rows and there are no folds.
  std::size_t fold_count = 0;
  std::uint64_t seed = 0;
  KeyIntervals
      key_intervals;  ///< If not empty, it replaces the random split, and `strata` is empty.

  /// Returns the number of rows of `summary` in each stratum.
  [[nodiscard]] std::vector<std::size_t> count_rows_per_stratum(const TargetSummary& summary) const;
};

/// Rows with their splits. Classification targets are class indices.
struct SplitRows {
  Data data;
  std::span<const SplitId> split_ids = {};  ///< Empty if all rows are training rows.
};

/// Applies a `SplitPlan` to borrowed rows, and owns the resulting class indices and split
/// identifiers.
class RowAssignment {
 public:
  /// `preceding_counts` is `SplitPlan::count_rows_per_stratum` of all earlier rows, or empty if
  /// there are none. `split_keys` has the key of each row for `SplitPlan::key_intervals`.
  RowAssignment(const Data& data, const SplitPlan& split_plan,
                std::span<const std::size_t> preceding_counts = {},
                std::span<const std::uint64_t> split_keys = {});
  RowAssignment(const RowAssignment&) = delete;
  RowAssignment& operator=(const RowAssignment&) = delete;

  SplitRows rows;

 private:
  std::vector<double> class_indices_;
  std::vector<SplitId> split_ids_;
};

}  // namespace gradfit
