#include "design/factors/bins.hpp"

#include <numeric>
#include <ranges>

#include "core/fail.hpp"
#include "table/values/dates.hpp"

namespace gradfit::design {
namespace {

std::string format_edge(double value, ColumnKind kind) {
  if (kind == ColumnKind::date && std::isfinite(value))
    return table::format_cell_value(value, kind);
  return fmt::format("{:.10g}", value);  // Omits the rounding error of equal spacing.
}

}  // namespace

void learn_intervals(const formula::TransformOptions& options, const ValueSample& sample,
                     ColumnKind kind, Factor& factor) {
  factor.kind = FactorKind::bins;
  factor.is_right_closed = options.is_right_closed;
  std::vector<double> edges{-HUGE_VAL};
  if (options.knots) {
    edges.append_range(*options.knots);
  } else {
    const double width = (sample.high - sample.low) / static_cast<double>(options.size.value());
    for (std::size_t k = 1; k < options.size; ++k)
      edges.push_back(sample.low + static_cast<double>(k) * width);
  }
  edges.push_back(HUGE_VAL);
  edges.erase(std::ranges::unique(edges).begin(), edges.end());
  factor.breaks.assign(edges.begin() + 1, edges.end() - 1);

  std::vector is_occupied(edges.size() - 1, !sample.is_complete());
  for (const ValueSample::Entry& entry : sample.entries)
    is_occupied[find_bin(factor, entry.value)] = true;
  const std::size_t first = find_bin(factor, sample.low);
  const std::size_t last = find_bin(factor, sample.high);
  if (first == last)
    fail("all its training values, {} to {}, are in one bin; move the breaks",
         format_edge(sample.low, kind), format_edge(sample.high, kind));
  factor.breaks.clear();
  for (std::size_t bin = first; bin <= last; ++bin) {
    if (!is_occupied[bin]) continue;
    if (bin > first) factor.breaks.push_back(edges[bin]);
    factor.labels.push_back(
        fmt::format("{}{}, {}{}", factor.is_right_closed ? '(' : '[', format_edge(edges[bin], kind),
                    format_edge(edges[bin + 1], kind), factor.is_right_closed ? ']' : ')'));
  }
}

void learn_value_levels(const ValueSample& sample, ColumnKind kind, Factor& factor) {
  if (!sample.is_complete())
    fail("it has over {} distinct values; use cut() or a spline", sample.max_size);
  factor.kind = FactorKind::bins;
  for (const ValueSample::Entry& entry : sample.entries)
    factor.labels.push_back(table::format_cell_value(entry.value, kind));
  for (const auto [lower, upper] : sample.entries | std::views::pairwise) {
    // The midpoint of adjacent doubles may round up.
    const double midpoint = std::midpoint(lower.value, upper.value);
    factor.breaks.push_back(midpoint < upper.value ? midpoint : lower.value);
  }
}

void set_truth_levels(Factor& factor) {
  factor.kind = FactorKind::bins;
  factor.breaks = {0.5};
  factor.labels = {"false", "true"};
}

}  // namespace gradfit::design
