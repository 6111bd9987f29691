#include "reduction/top_rows.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace gradfit {

void TopRowSelector::prune(Output& output) const {
  std::vector<Candidate>& candidates = output.candidates;
  if (candidates.size() <= max_row_count_) return;
  const auto last = candidates.begin() + static_cast<std::ptrdiff_t>(max_row_count_ - 1);
  std::ranges::nth_element(candidates, last, {}, [](const Candidate& candidate) {
    return std::pair(-candidate.leverage, candidate.row);
  });
  output.min_leverage = last->leverage;
  candidates.resize(max_row_count_);
}

void TopRowSelector::add_tile(RowRange tile, const PaddedVector& curvatures,
                              const PaddedVector& squared_norms) {
  for (std::size_t k = 0; k < outputs_.size(); ++k) {
    Output& output = outputs_[k];
    for (std::size_t i = 0; i < tile.size(); ++i) {
      const double curvature = curvatures[k * squared_norms.size() + i];
      if (!(curvature > 0)) continue;
      const double leverage = curvature * squared_norms[i];
      output.total_leverage += leverage;
      if (leverage >= output.min_leverage)
        output.candidates.push_back({leverage, curvature, tile.first + i});
    }
    if (output.candidates.size() > 2 * max_row_count_) prune(output);
  }
}

void TopRowSelector::merge(const TopRowSelector& other) {
  for (std::size_t k = 0; k < outputs_.size(); ++k) {
    const std::vector<Candidate>& other_candidates = other.outputs_[k].candidates;
    outputs_[k].candidates.insert(outputs_[k].candidates.end(), other_candidates.begin(),
                                  other_candidates.end());
    outputs_[k].total_leverage += other.outputs_[k].total_leverage;
    prune(outputs_[k]);
  }
}

std::vector<ScaledRows> TopRowSelector::finish(const Matrix& x, const ColumnScaling& full_scaling,
                                               std::span<const std::size_t> feature_indices,
                                               ThreadPool& thread_pool) {
  std::optional<ColumnMap> column_map;
  if (!feature_indices.empty()) column_map.emplace(x, feature_indices);
  const ColumnScaling selected_scaling =
      column_map ? full_scaling.select_features(feature_indices) : ColumnScaling();
  const ColumnScaling& scaling = column_map ? selected_scaling : full_scaling;
  std::vector<ScaledRows> result(outputs_.size());
  thread_pool.for_each(outputs_.size(), [&](std::size_t k) {
    Output& output = outputs_[k];
    prune(output);
    std::ranges::sort(output.candidates, {}, &Candidate::row);
    ScaledRows& rows = result[k];
    RowReader reader(x, column_map ? &*column_map : nullptr);
    for (const Candidate& candidate : output.candidates) {
      const std::size_t entry_count =
          x.is_sparse() ? reader[candidate.row].values.size() : scaling.get_feature_count();
      rows.starts.push_back(rows.starts.back() + entry_count + 1);
      rows.leverage_estimates.push_back(candidate.leverage);
    }
    rows.total_leverage = output.total_leverage;
    rows.max_row_count = max_row_count_;
    rows.values.resize(rows.starts.back());
    rows.columns.reserve(x.is_sparse() ? rows.starts.back() : 0);
    double* value = rows.values.data();
    for (const Candidate& candidate : output.candidates) {
      thread_pool.check_interrupt();
      const Row row = reader[candidate.row];
      const double sqrt_curvature = std::sqrt(candidate.curvature);
      for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
        const std::size_t j = row.get_column(entry);
        *value++ = (row.values[entry] - scaling.shift[j]) * scaling.scale[j] * sqrt_curvature;
      }
      *value++ = scaling.scale.back() * sqrt_curvature;
      if (!x.is_sparse()) continue;
      rows.columns.insert(rows.columns.end(), row.columns, row.columns + row.values.size());
      rows.columns.push_back(static_cast<std::int32_t>(scaling.get_feature_count()));
    }
  });
  return result;
}

}  // namespace gradfit
