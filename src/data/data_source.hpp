#pragma once

#include <any>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "data/selection.hpp"
#include "reduction/dataset.hpp"

namespace gradfit {

/// Resident rows that represent `population_size` rows.
struct RowSample {
  Data data;
  std::size_t population_size = 0;
  std::shared_ptr<const void> owner = {};  ///< Keeps `data` alive, unless it is the caller's.
};

/// The rows of each batch that a reduction receives.
struct BatchFilter {
  std::optional<Selection> selection = {};  ///< If empty, all the rows, with their splits.
  std::size_t output_count = 1;
};

/// Applies `filter` to `rows` and computes `reduction` on them. The result is empty if there are
/// none. `index` is `Batch::index`.
std::any reduce_batch(const AnyRowReduction& reduction, const BatchFilter& filter,
                      const SplitRows& rows, std::optional<std::size_t> index,
                      ThreadPool& thread_pool);

/// All the rows of a fit with their splits, in one or more batches. A subclass implements the
/// storage.
class DataSource {
 public:
  virtual ~DataSource() = default;

  /// Computes `reduction` on all the rows, of every split.
  template <Reduction<Batch> R>
  R::Result reduce(const R& reduction, ThreadPool& thread_pool) {
    const ErasedReduction<Batch, R> erased(reduction);
    return erased.unwrap(reduce_batches(erased, {}, thread_pool));
  }
  /// Returns the dataset of `selection`, which borrows this source. `may_compact` allows a copy
  /// that makes repeated passes cheaper.
  std::unique_ptr<Dataset> make_dataset(const Selection& selection, std::size_t output_count,
                                        bool may_compact, ThreadPool& thread_pool);
  /// Returns the dataset of `selection` among the rows at `indices`, which are one side of a fold
  /// and count as often as they are listed. Throws `Error` unless the rows are resident.
  std::unique_ptr<Dataset> make_fold_dataset(std::span<const std::size_t> indices,
                                             const Selection& selection, std::size_t output_count,
                                             ThreadPool& thread_pool) const;
  /// Returns all the rows of `selection` if they are resident, and else a sample for plots.
  RowSample get_row_sample(const Selection& selection, std::size_t class_count,
                           ThreadPool& thread_pool);
  /// Whether the rows are one batch in memory. If so, several threads may each make and use a
  /// dataset at once.
  [[nodiscard]] bool is_resident() const { return get_resident_rows().has_value(); }

  /// Makes later datasets use `backend`, and copies the features to its memory unless they are
  /// there. Throws `Error` unless the rows are resident.
  virtual void move_to_device(const Backend& backend);

  /// Returns the merged `reduce_batch` of every batch.
  virtual std::any reduce_batches(const AnyRowReduction& reduction, const BatchFilter& filter,
                                  ThreadPool& thread_pool) = 0;

 protected:
  /// `has_classes` says whether the targets are class indices.
  explicit DataSource(bool has_classes) : has_classes_(has_classes) {}

 private:
  class BatchedDataset;

  /// Returns the rows if they are one batch in memory. Otherwise the two functions below are used.
  [[nodiscard]] virtual std::optional<SplitRows> get_resident_rows() const { return {}; }
  /// As `Dataset::run_sgd`. By default it throws `Error`.
  virtual void run_sgd(const Selection& selection, const SgdSettings& settings, SgdState& state,
                       ThreadPool& thread_pool);
  /// Returns the memory that a sample may take. The default is about a second on a slow network.
  [[nodiscard]] virtual std::size_t get_max_sample_bytes() const { return 32'000'000; }

  bool has_classes_;
};

/// Borrowed rows in memory, as one batch.
class ResidentSource final : public DataSource {
 public:
  explicit ResidentSource(const SplitRows& rows)
      : DataSource(false), rows_(rows), features_{{rows.data.x, {}}} {}

  void move_to_device(const Backend& backend) override {
    features_ = backend.upload_rows(features_.data);
  }

  std::any reduce_batches(const AnyRowReduction& reduction, const BatchFilter& filter,
                          ThreadPool& thread_pool) override {
    return reduce_batch(reduction, filter, rows_, {}, thread_pool);
  }

 private:
  [[nodiscard]] std::optional<SplitRows> get_resident_rows() const override {
    SplitRows rows = rows_;
    rows.data.x = features_.data.x;
    return rows;
  }

  SplitRows rows_;
  BackendRows features_;  ///< Only the matrix, as datasets use it.
};

/// Throws the `Error` for stochastic gradient descent on a cluster.
[[noreturn]] void throw_sgd_unsupported();

}  // namespace gradfit
