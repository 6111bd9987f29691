#include "data/selection.hpp"

#include <algorithm>
#include <utility>

#include "core/rows.hpp"

namespace gradfit {

RowView::RowView(const SplitRows& rows, const Selection& selection, std::vector<double> weights)
    : data(rows.data), weights_(std::move(weights)) {
  if (!weights_.empty()) data.weights = weights_;
  if (!rows.split_ids.empty() || !selection.class_factors.empty()) {
    weights_.resize(data.y.size());
    for (std::size_t row = 0; row < weights_.size(); ++row) {
      const double factor =
          selection.class_factors.empty() ? 1 : selection.class_factors[get_class_index(data, row)];
      weights_[row] = rows.split_ids.empty() || selection.contains(rows.split_ids[row])
                          ? factor * get_weight(data, row)
                          : 0;
    }
    data.weights = weights_;
  }
  if (!selection.class_index_map.empty()) {
    for (std::size_t row = 0; row < data.y.size(); ++row)
      y_.push_back(selection.class_index_map[get_class_index(data, row)]);
    data.y = y_;
  }
  for (const SeparationCounts& direction : selection.separating_directions) {
    if (weights_.empty()) {
      weights_.resize(data.y.size());
      for (std::size_t row = 0; row < weights_.size(); ++row) weights_[row] = get_weight(data, row);
      data.weights = weights_;
    }
    direction.count_rows(data, {0, weights_.size()}, weights_);
  }
  if (!selection.imputations.empty()) copy_rows(selection.imputations);
}

void RowView::copy_rows(std::span<const Imputation> imputations) {
  copy_.append(data);
  for (const Imputation& imputation : imputations)
    copy_.impute_feature(imputation.feature, imputation.value);
  data = copy_.get_view();
}

void RowView::compact() {
  const auto is_positive = [](double weight) { return weight > 0; };
  const auto first = std::ranges::find_if(data.weights, is_positive);
  if (first == data.weights.end()) return;
  const auto last = std::find_if(data.weights.rbegin(), data.weights.rend(), is_positive).base();
  const bool is_mostly_unselected = 2 * std::count_if(first, last, is_positive) < last - first;
  data = slice_rows(data, {static_cast<std::size_t>(first - data.weights.begin()),
                           static_cast<std::size_t>(last - data.weights.begin())});
  // A copy of rows on a device would pass through host memory.
  if (is_mostly_unselected && !data.x.is_on_device()) copy_rows({});
}

}  // namespace gradfit
