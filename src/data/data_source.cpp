#include "data/data_source.hpp"

#include <utility>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/device_backend.hpp"
#include "core/fail.hpp"
#include "reduction/resident_dataset.hpp"

namespace gradfit {

/// A selection that is applied to each batch anew in every pass.
class DataSource::BatchedDataset final : public Dataset {
 public:
  BatchedDataset(DataSource& source, BatchFilter filter, ThreadPool& thread_pool)
      : Dataset(get_cpu_backend(), thread_pool), source_(source), filter_(std::move(filter)) {
    shape_ = get_summary(source.has_classes_).shape;
  }

  void run_sgd(const SgdSettings& settings, SgdState& state) override {
    pass_count_ += static_cast<double>(settings.row_count) / static_cast<double>(shape_.row_count);
    source_.run_sgd(filter_.selection.value(), settings, state, get_thread_pool());
  }

 private:
  std::any reduce_batches(const AnyRowReduction& reduction) override {
    return source_.reduce_batches(reduction, filter_, get_thread_pool());
  }
  [[nodiscard]] double get_max_sample_bytes() const override {
    return static_cast<double>(source_.get_max_sample_bytes());
  }

  DataSource& source_;
  BatchFilter filter_;
};

std::any reduce_batch(const AnyRowReduction& reduction, const BatchFilter& filter,
                      const SplitRows& rows, std::optional<std::size_t> index,
                      ThreadPool& thread_pool) {
  if (rows.data.x.rows == 0 && rows.data.y.empty()) return {};
  std::optional<RowView> view;
  const Data& data = filter.selection ? view.emplace(rows, *filter.selection).data : rows.data;
  Batch batch{
      data,  compute_shape(data, filter.output_count),          get_cpu_backend(), thread_pool,
      index, view ? std::span<const SplitId>() : rows.split_ids};
  return view && batch.shape.row_count == 0 ? std::any() : reduction.compute(batch);
}

std::unique_ptr<Dataset> DataSource::make_dataset(const Selection& selection,
                                                  std::size_t output_count, bool may_compact,
                                                  ThreadPool& thread_pool) {
  const std::optional<SplitRows> rows = get_resident_rows();
  if (!rows)
    return std::make_unique<BatchedDataset>(*this, BatchFilter{selection, output_count},
                                            thread_pool);
  const auto view = std::make_shared<RowView>(*rows, selection);
  if (may_compact) view->compact();
  return std::make_unique<ResidentDataset>(view->data, get_backend(rows->data.x), thread_pool,
                                           output_count, view);
}

std::unique_ptr<Dataset> DataSource::make_fold_dataset(std::span<const std::size_t> indices,
                                                       const Selection& selection,
                                                       std::size_t output_count,
                                                       ThreadPool& thread_pool) const {
  const std::optional<SplitRows> rows = get_resident_rows();
  if (!rows) fail("folds that list their rows need all the rows in memory; give @folds instead");
  std::vector<double> weights(rows->data.x.rows);
  for (const std::size_t row : indices) {
    if (row >= weights.size())
      fail("a fold lists row {}, but there are only {}; correct it", row, weights.size());
    weights[row] += get_weight(rows->data, row);
  }
  const auto view = std::make_shared<RowView>(*rows, selection, std::move(weights));
  if (compute_shape(view->data).row_count == 0)
    fail("a fold has no training or no test row with weight > 0; use fewer folds");
  view->compact();
  return std::make_unique<ResidentDataset>(view->data, get_backend(rows->data.x), thread_pool,
                                           output_count, view);
}

RowSample DataSource::get_row_sample(const Selection& selection, std::size_t class_count,
                                     ThreadPool& thread_pool) {
  constexpr std::size_t sample_size = 50'000;  // Ten times what the plots draw from it.
  const std::shared_ptr<Dataset> dataset =
      make_dataset(selection, class_count > 2 ? class_count : 1, false, thread_pool);
  const std::size_t row_count = dataset->get_shape().row_count;
  if (const std::optional<Data> rows = dataset->get_resident_rows())
    return {*rows, row_count, dataset};
  const std::shared_ptr<const OwnedRows> sample = dataset->copy_sample(sample_size, has_classes_);
  return {sample->get_view(), row_count, sample};
}

void DataSource::move_to_device(const Backend& /*backend*/) {
  fail(
      "@device(cuda) needs all the rows in the memory of one process, but they are streamed or "
      "partitioned; raise @memory, collect the partitions, or drop @device");
}

void DataSource::run_sgd(const Selection& /*selection*/, const SgdSettings& /*settings*/,
                         SgdState& /*state*/, ThreadPool& /*thread_pool*/) {
  throw_sgd_unsupported();
}

void throw_sgd_unsupported() {
  fail(
      "stochastic gradient descent is sequential, so it cannot run on a cluster; use the default "
      "solver, or batch gradient descent");
}

}  // namespace gradfit
