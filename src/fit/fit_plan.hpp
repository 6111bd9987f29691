#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/diagnostic.hpp"
#include "core/penalty_groups.hpp"
#include "data/split_plan.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

constexpr std::int64_t default_fold_count = 5;  ///< As in scikit-learn.

/// Returns the target statistics that a fit requires. `label_count` is the number of labels if the
/// targets are class indices, otherwise 0.
TargetSummarySpec make_target_summary_spec(const Options& options, std::size_t label_count);

/// The decisions that depend only on the targets: the loss, the labels and the splits. Rows are
/// split before the features are read, so that preprocessing uses only the training rows. With
/// `group` or `split_by`, `plan_key_splits` completes the splits.
struct FitPlan {
  FitPlan(const TargetSummary& target_summary, const Options& options,
          std::vector<std::string> labels);

  Model model;  ///< Has the labels, and all options except those that the solver chooses.
  SplitPlan split_plan;
  Diagnostic target_warning;  ///< A note if the inferred loss may be wrong; otherwise empty.
  std::vector<bool> is_class_present;  ///< Per class, whether it has a row with weight > 0.
  std::size_t training_row_count = 0;
  /// Whether the options leave the L2 penalty unset. For a classifier, `model.options.l2` is then
  /// unset until the training rows are summarized.
  bool has_default_l2 = false;
  PenaltyGroups penalty_groups;  ///< Empty unless their strengths are to be estimated.
  /// The feature indices of the levels whose coefficients are fixed at 0, in ascending order.
  std::vector<std::size_t> omitted_levels;
};

}  // namespace gradfit::model
