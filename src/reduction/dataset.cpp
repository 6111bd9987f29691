#include "reduction/dataset.hpp"

#include <algorithm>

#include "reduction/operations/row_sampling.hpp"
#include "reduction/resident_dataset.hpp"

namespace gradfit {

const ColumnStats::Result& Dataset::get_summary(bool includes_classes) {
  if (!summary_) summary_ = reduce_uncounted(ColumnStats{true, includes_classes});
  return *summary_;
}

std::vector<double> Dataset::compute_class_fractions() {
  std::vector<double> fractions = summary_ ? summary_->class_weights : std::vector<double>();
  if (fractions.empty())
    fractions = reduce_uncounted(ColumnStats{.includes_classes = true}).class_weights;
  for (double& fraction : fractions) fraction /= shape_.total_weight;
  return fractions;
}

std::shared_ptr<const OwnedRows> Dataset::copy_sample(std::size_t row_count, bool has_classes) {
  constexpr double bytes_per_value = 12;  // A sparse entry.
  constexpr double min_row_count = 50;    // So that the sample is never empty.
  const double max_row_count = std::max(
      min_row_count, get_max_sample_bytes() / bytes_per_value / (shape_.entries_per_row + 3));
  row_count = static_cast<std::size_t>(std::min(static_cast<double>(row_count), max_row_count));
  const auto sample = std::make_shared<const OwnedRows>(reduce_uncounted(RowSampling{
      compute_sampling_rates(row_count, shape_.total_weight,
                             has_classes ? compute_class_fractions() : std::vector{1.0})}));
  // Of resident rows, only the sampled ones are read.
  const std::optional<Data> resident = get_resident_rows();
  pass_count_ +=
      resident ? static_cast<double>(sample->y.size()) / static_cast<double>(resident->x.rows) : 1;
  return sample;
}

std::unique_ptr<Dataset> Dataset::sample_rows(std::size_t row_count, bool has_classes) {
  const std::shared_ptr<const OwnedRows> sample = copy_sample(row_count, has_classes);
  return std::make_unique<ResidentDataset>(sample->get_view(), backend_, thread_pool_,
                                           shape_.output_count, sample);
}

}  // namespace gradfit
