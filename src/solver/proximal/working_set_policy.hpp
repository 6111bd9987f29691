#pragma once

#include <cstddef>

#include "solver/proximal/working_set.hpp"

namespace gradfit::solver {

/// Chooses how many features a working set has, from the relative costs of passes and subproblems.
class WorkingSetPolicy {
 public:
  explicit WorkingSetPolicy(const Objective& objective);

  /// Whether the rows are dense and few enough for the support to approach their number, and the
  /// subproblem of such a support costs more than a pass.
  [[nodiscard]] bool is_subproblem_dominant() const { return is_subproblem_dominant_; }
  /// Whether to approach the penalty from larger ones, so that few signs change per step.
  [[nodiscard]] bool needs_continuation() const {
    return objective_.get_shape().is_sparse || is_subproblem_dominant_;
  }

  /// Returns the size of the next working set. `has_shortened_step` says whether any step so far
  /// was too long.
  [[nodiscard]] std::size_t choose_size(const WorkingSetCandidates& candidates,
                                        bool has_shortened_step) const;
  /// Returns the size of a working set for a segment of a path, whose largest gradients `forecast`
  /// holds.
  static std::size_t choose_path_size(const WorkingSetCandidates& forecast);

 private:
  const Objective& objective_;
  bool is_subproblem_dominant_;
  std::size_t min_size_;
};

}  // namespace gradfit::solver
