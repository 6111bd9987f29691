#include <algorithm>
#include <cmath>
#include <ranges>

#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

/// Returns ascending contour levels. Level k encloses a fraction of the area proportional to k², so
/// the contours of a quadratic are evenly spaced.
std::vector<double> choose_contour_levels(const ContourGrid& grid) {
  constexpr std::size_t level_count = 11;
  constexpr std::size_t stride = 5;  // A fifth of the values is enough to estimate their quantiles.
  std::vector<double> values;
  for (const double value : grid.values | std::views::stride(stride)) {
    if (std::isfinite(value)) values.push_back(value);
  }
  std::ranges::sort(values);
  std::vector<double> levels;
  for (std::size_t k = 1; k <= level_count && !values.empty(); ++k)
    levels.push_back(values[(values.size() - 1) * k * k / (level_count * level_count + 2)]);
  levels.erase(std::unique(levels.begin(), levels.end()), levels.end());
  return levels;
}

/// Marching squares: appends the segments of each of `levels` in grid cell (`i`, `j`) to
/// `contours`. Each pair of edge crossings is one segment, followed by NaN.
void trace_cell(const ContourGrid& grid, std::size_t i, std::size_t j,
                std::span<const double> levels, Series& contours) {
  constexpr std::array<std::array<std::size_t, 2>, 4> corners{{{0, 0}, {1, 0}, {1, 1}, {0, 1}}};
  std::array<double, 4> values{};
  for (std::size_t k = 0; k < corners.size(); ++k)
    values[k] = grid.values[(j + corners[k][1]) * grid.points_per_axis + i + corners[k][0]];
  if (!std::isfinite(values[0] + values[1] + values[2] + values[3])) return;
  const auto [low, high] = std::ranges::minmax(values);
  const auto last_index = static_cast<double>(grid.points_per_axis - 1);
  for (auto level = std::ranges::upper_bound(levels, low); level != levels.end() && *level <= high;
       ++level) {
    for (std::size_t from = 0, crossing_count = 0; from < corners.size(); ++from) {
      const std::size_t to = (from + 1) % corners.size();
      if ((values[from] < *level) == (values[to] < *level)) continue;
      const double fraction = (*level - values[from]) / (values[to] - values[from]);
      const auto interpolate_coordinate = [&](std::size_t axis, std::size_t cell) {
        return std::lerp(static_cast<double>(cell + corners[from][axis]),
                         static_cast<double>(cell + corners[to][axis]), fraction) /
               last_index;
      };
      append_point(contours,
                   std::lerp(grid.min_corner.x, grid.max_corner.x, interpolate_coordinate(0, i)),
                   std::lerp(grid.min_corner.y, grid.max_corner.y, interpolate_coordinate(1, j)));
      if (++crossing_count % 2 == 0) append_point(contours, NAN, NAN);
    }
  }
}

}  // namespace

Plot plot_contours(const ContourGrid& grid) {
  Plot plot{"path", "The optimization path", ""};
  plot.x = {"first principal direction", grid.min_corner.x, grid.max_corner.x};
  plot.y = {"second principal direction", grid.min_corner.y, grid.max_corner.y};
  Series& contours = plot.series.emplace_back(Series{Series::Kind::contour, "", grey});
  const std::vector<double> levels = choose_contour_levels(grid);
  for (std::size_t j = 0; j + 1 < grid.points_per_axis; ++j) {
    for (std::size_t i = 0; i + 1 < grid.points_per_axis; ++i)
      trace_cell(grid, i, j, levels, contours);
  }
  for (const auto [k, points] : std::views::enumerate(grid.paths))
    append_points(plot.series.emplace_back(Kind::path, "", get_palette_colour(k)), points);
  return plot;
}

}  // namespace gradfit::report
