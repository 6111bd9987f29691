#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/rows.hpp"
#include "data/split_plan.hpp"
#include "fit/segments/segment.hpp"

/// What the splits by group and by order have in common.
namespace gradfit::model {

/// The splits that the options of a fit require.
struct SplitRequest {
  std::string column_name;
  std::optional<double> test_size = {};        ///< A fraction of all rows.
  std::optional<double> validation_size = {};  ///< A fraction of the rows outside the test set.
  /// Both are 0 without cross-validation. The largest possible fold count between them is used.
  std::size_t min_fold_count = 0;
  std::size_t max_fold_count = 0;
  std::uint64_t seed = 0;

  /// Returns the number of sets, apart from folds, that are held out.
  [[nodiscard]] std::size_t count_held_out_sets() const {
    return (test_size ? 1 : 0) + (validation_size ? 1 : 0);
  }
};

/// The splits that were chosen for a `SplitRequest`.
struct KeySplits {
  KeyIntervals intervals;
  std::size_t fold_count = 0;
  std::size_t training_row_count = 0;
  /// Per class, whether it has a training row. Empty if no class can be lost.
  std::vector<bool> is_class_present;
  std::string description;  ///< See `Model::split_description`.
};

/// Calls `visit(key, class_index)` for each row of positive weight in `segment`. The class index is
/// 0 if `class_values` is empty.
template <class Visitor>
void for_each_split_key(Segment& segment, const ParseSpec& parsing,
                        std::span<const double> class_values, const Visitor& visit) {
  const std::vector<std::uint64_t>& keys = segment.extract_targets(parsing).split_keys;
  Data data = segment.rows.get_data();
  std::vector<double> class_indices;
  if (!class_values.empty()) data.y = encode_class_indices(class_values, data.y, class_indices);
  for (std::size_t row = 0; row < keys.size(); ++row) {
    if (get_weight(data, row) > 0)
      visit(keys[row], class_values.empty() ? 0 : get_class_index(data, row));
  }
}

}  // namespace gradfit::model
