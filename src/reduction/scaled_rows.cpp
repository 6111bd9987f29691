#include "reduction/scaled_rows.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

namespace gradfit {

double ScaledRows::compute_leverage_fraction() const {
  if (leverage_estimates.empty()) return 0;
  return std::reduce(leverage_estimates.begin(), leverage_estimates.end()) / total_leverage;
}

void ScaledRows::merge(const ScaledRows& other) {
  std::vector<double> leverages = leverage_estimates;
  leverages.append_range(other.leverage_estimates);
  std::ranges::sort(leverages, std::greater());
  const double min_leverage = leverages.size() > max_row_count ? leverages[max_row_count - 1] : 0;
  ScaledRows merged;
  merged.total_leverage = total_leverage + other.total_leverage;
  merged.max_row_count = max_row_count;
  for (const ScaledRows* rows : {&std::as_const(*this), &other}) {
    for (std::size_t index = 0; index < rows->size() && merged.size() < max_row_count; ++index) {
      if (rows->leverage_estimates[index] < min_leverage) continue;
      const Row row = (*rows)[index];
      merged.values.append_range(row.values);
      if (row.columns != nullptr)
        merged.columns.append_range(std::span(row.columns, row.values.size()));
      merged.starts.push_back(merged.values.size());
      merged.leverage_estimates.push_back(rows->leverage_estimates[index]);
    }
  }
  *this = std::move(merged);
}

}  // namespace gradfit
