#pragma once

#include <any>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "core/owned_rows.hpp"
#include "reduction/batch.hpp"
#include "reduction/operations/column_stats.hpp"

namespace gradfit {

/// The selected rows of a fit, as one or more batches. Solvers run reductions on it, and do not
/// know where the rows are stored. Some row must have a positive weight.
class Dataset {
 public:
  virtual ~Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;

  /// Computes `reduction` on every batch and merges the results, which counts as one pass.
  template <Reduction<Batch> R>
  R::Result reduce(const R& reduction) {
    ++pass_count_;
    return reduce_uncounted(reduction);
  }
  /// Advances `state` by at most one epoch. This is sequential, so it is no reduction.
  virtual void run_sgd(const SgdSettings& settings, SgdState& state) = 0;
  /// Returns the rows if they are one batch, which the back end reads from host memory.
  [[nodiscard]] virtual std::optional<Data> get_resident_rows() const { return {}; }
  /// Returns the memory that a sample of the rows, or a result that grows with them, may take.
  [[nodiscard]] virtual double get_max_sample_bytes() const = 0;

  [[nodiscard]] const Shape& get_shape() const { return shape_; }
  const ColumnSummary& get_target_summary() { return get_summary().target; }
  /// Returns zeros if the rows have no offsets.
  const ColumnSummary& get_offset_summary() { return get_summary().offset; }
  /// Returns each class's fraction of the total weight. The targets must be class indices.
  std::vector<double> compute_class_fractions();
  /// Takes one pass. Throws `Error` if a feature is not finite.
  std::vector<ColumnSummary> summarize_features() {
    return reduce(ColumnStats{.includes_features = true}).features;
  }
  /// Returns about `row_count` rows, weighted to represent all of them. With `has_classes`, each
  /// class contributes equally many.
  std::shared_ptr<const OwnedRows> copy_sample(std::size_t row_count, bool has_classes);
  /// Returns `copy_sample` as a resident dataset.
  std::unique_ptr<Dataset> sample_rows(std::size_t row_count, bool has_classes);

  [[nodiscard]] const Backend& get_backend() const { return backend_; }
  [[nodiscard]] const CostModel& get_cost_model() const { return backend_.get_cost_model(); }
  [[nodiscard]] double estimate_pass() const { return get_cost_model().estimate_pass(shape_); }
  /// Returns the cycles to form the exact Hessian and factorize it.
  [[nodiscard]] double estimate_hessian() const {
    return get_cost_model().estimate_hessian(shape_);
  }
  /// Also for long work between passes, which should check it for an interrupt.
  [[nodiscard]] ThreadPool& get_thread_pool() const { return thread_pool_; }
  /// Returns the number of rows read so far, as a multiple of all the rows.
  [[nodiscard]] double get_pass_count() const { return pass_count_; }

 protected:
  Dataset(const Backend& backend, ThreadPool& thread_pool)
      : backend_(backend), thread_pool_(thread_pool) {}

  /// Returns the merged result of the batches that have a row of positive weight.
  virtual std::any reduce_batches(const AnyRowReduction& reduction) = 0;

  template <Reduction<Batch> R>
  R::Result reduce_uncounted(const R& reduction) {
    const ErasedReduction<Batch, R> erased(reduction);
    return erased.unwrap(reduce_batches(erased));
  }
  /// Summarizes the target and the offset on first use. `includes_classes` saves
  /// `compute_class_fractions` a read of its own.
  const ColumnStats::Result& get_summary(bool includes_classes = false);

  Shape shape_;
  double pass_count_ = 0;

 private:
  const Backend& backend_;
  ThreadPool& thread_pool_;
  std::optional<ColumnStats::Result> summary_;
};

}  // namespace gradfit
