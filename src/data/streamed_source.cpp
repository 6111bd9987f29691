#include "data/streamed_source.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/resident_dataset.hpp"

namespace gradfit {

namespace {

/// The sum of the earlier batches' Hessians, kept on disk while the next one is formed.
class SpilledHessian {
 public:
  /// Adds the sum so far to `hessian`. Unless `is_last`, then moves `hessian` to disk.
  void exchange(AlignedVector<double>& hessian, bool is_last) {
    constexpr std::size_t slice_size = 1 << 15;  // It stays in a core's L2 cache.
    if (file_) hessian.resize(file_->size() / sizeof(double));
    std::vector<double> slice;
    for (std::size_t first = 0; file_ && first < hessian.size(); first += slice_size) {
      slice.resize(std::min(slice_size, hessian.size() - first));
      file_->read(first * sizeof(double), std::span(slice));
      for (std::size_t k = 0; k < slice.size(); ++k) hessian[first + k] += slice[k];
    }
    if (is_last) return;
    file_ = std::make_unique<TemporaryFile>();
    file_->append(std::span(hessian));
    hessian = AlignedVector<double>();
  }

  [[nodiscard]] bool is_in_use() const { return file_ != nullptr; }

 private:
  std::unique_ptr<TemporaryFile> file_;
};

}  // namespace

/// A pass may hold a batch, a copy of it and a sample. Above 1 GB, a larger batch gains nothing.
std::size_t StreamedSource::get_max_batch_bytes() const {
  return std::min<std::size_t>(budget_bytes_ / 5, 1 << 30);
}

std::any StreamedSource::reduce_batches(const AnyRowReduction& reduction, const BatchFilter& filter,
                                        ThreadPool& thread_pool) {
  constexpr std::size_t cached_batch_bytes = 1
                                             << 20;  // It is then reduced while in a core's cache.
  constexpr std::size_t bytes_per_result_value = 200;  // Keeps the result a small part of the work.
  std::size_t result_size = reduction.estimate_result_size(file.get_column_count());
  if (result_size == 0 && filter.selection && filter.selection->reads_features())
    result_size =
        ColumnStats{.includes_features = true}.estimate_result_size(file.get_column_count());
  const std::size_t batch_bytes = std::min(
      std::max(cached_batch_bytes, bytes_per_result_value * result_size), get_max_batch_bytes());
  // Each thread takes its own batches if several fit in the budget, and else they share one.
  const bool is_shared =
      8 * batch_bytes > get_max_batch_bytes() && batch_bytes > cached_batch_bytes;

  std::size_t next_row = 0;
  const auto take_range = [&]() -> std::optional<RowRange> {
    if (next_row == file.get_row_count()) return {};
    const RowRange range = file.find_range_within_bytes(next_row, batch_bytes);
    next_row = range.last;
    return range;
  };
  const auto reduce_range = [&](RowRange range, LoadedRows& buffer, ThreadPool& batch_pool) {
    file.load({&range, 1}, result_size > 0, buffer);
    return reduce_batch(reduction, filter, buffer.rows, range.first, batch_pool);
  };
  std::any total;
  if (is_shared) {
    LoadedRows buffer;
    SpilledHessian spilled;
    for (auto range = take_range(); range; range = take_range()) {
      reduction.merge(total, reduce_range(*range, buffer, thread_pool));
      auto* const sums = std::any_cast<LossEvaluation::Result>(&total);
      if (sums != nullptr &&
          (spilled.is_in_use() || sums->hessian.size() * sizeof(double) > get_max_batch_bytes()))
        spilled.exchange(sums->hessian, range->last == file.get_row_count());
    }
  } else {
    const auto reduce_serially = [&](RowRange range) {
      LoadedRows buffer;
      ThreadPool serial_pool(1);
      return reduce_range(range, buffer, serial_pool);
    };
    thread_pool.run_pipeline(get_max_batch_bytes() / batch_bytes, take_range, reduce_serially,
                             [&](std::any part) { reduction.merge(total, std::move(part)); });
  }
  // A batch that is loaded without its features does not know how they are stored.
  if (auto* stats = std::any_cast<ColumnStats::Result>(&total)) {
    stats->shape.is_sparse = file.is_sparse();
    stats->shape.entries_per_row = file.compute_entries_per_row();
  }
  return total;
}

/// The file is partitioned into strata, and each of those into one range per load. A load takes a
/// random range from every stratum, so it represents the whole file however that is sorted, and is
/// then shuffled.
void StreamedSource::run_sgd(const Selection& selection, const SgdSettings& settings,
                             SgdState& state, ThreadPool& thread_pool) {
  constexpr std::size_t max_stratum_count =
      2000;  // A load's composition is then within 1% of the file's.
  const std::size_t row_count = file.get_row_count();
  const std::size_t load_count = file.count_bytes({0, row_count}) / get_max_batch_bytes() + 1;
  const std::size_t stratum_count = settings.sampling == Sampling::in_order ? 1 : max_stratum_count;
  const std::size_t range_size = (row_count - 1) / (load_count * stratum_count) + 1;
  std::vector<std::size_t> rotations(stratum_count);
  for (std::size_t& rotation : rotations)
    rotation = stratum_count == 1 ? 0 : state.random.draw_index(load_count);

  LoadedRows buffer;
  SgdSettings load_settings = settings;
  std::size_t remaining_count = settings.row_count;
  for (std::size_t load = 0; load < load_count && remaining_count > 0 && !state.has_diverged;
       ++load) {
    std::vector<RowRange> ranges;
    for (std::size_t stratum = 0; stratum < stratum_count; ++stratum) {
      const std::size_t first =
          (stratum * load_count + (load + rotations[stratum]) % load_count) * range_size;
      if (first < row_count) ranges.push_back({first, std::min(row_count, first + range_size)});
    }
    file.load(ranges, true, buffer);
    const RowView view(buffer.rows, selection);
    ResidentDataset rows(view.data, get_cpu_backend(), thread_pool, settings.scaling->output_count);
    load_settings.row_count = std::min(remaining_count, rows.get_shape().row_count);
    state.row_order.clear();
    if (load_settings.row_count > 0) rows.run_sgd(load_settings, state);
    remaining_count -= load_settings.row_count;
  }
}

}  // namespace gradfit
