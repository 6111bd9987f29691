#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <vector>

#include "core/thread_pool.hpp"

namespace gradfit::solver {

/// Reports the progress of the first unfinished fold, so that the reported fold never decreases
/// while several run in parallel. A fold index of `fold_count` is the fit to all rows.
class FoldProgress {
 public:
  FoldProgress(std::size_t fold_count, const ThreadPool& thread_pool)
      : is_finished_(fold_count), thread_pool_(thread_pool) {}

  /// Reports that `fold_index` is at one of `penalty_count` penalties, with the state `fit`.
  void report_penalty(std::size_t fold_index, std::size_t penalty_index, std::size_t penalty_count,
                      Progress fit = {}) const {
    const auto is_finished = [](const std::atomic<bool>& flag) { return flag.load(); };
    if (!std::ranges::all_of(std::span(is_finished_).first(fold_index), is_finished)) return;
    fit.stage = Progress::Stage::cross_validating;
    if (fold_index < is_finished_.size()) {
      fit.fold_index = fold_index;
      fit.fold_count = is_finished_.size();
    }
    fit.penalty_index = penalty_index;
    fit.penalty_count = penalty_count;
    thread_pool_.report_progress(fit);
  }

  void finish_fold(std::size_t fold_index) { is_finished_[fold_index] = true; }

 private:
  std::vector<std::atomic<bool>> is_finished_;
  const ThreadPool& thread_pool_;
};

}  // namespace gradfit::solver
