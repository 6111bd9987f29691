// Plots of the runs of `minimize` on a user-supplied function.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/path_recorder.hpp"
#include "report/plots/plot_builders.hpp"
#include "solver/contours/contour_grid.hpp"

namespace gradfit {
namespace {

using namespace report;

/// The subsampled iterates of one `Descent`.
struct PlottedRun {
  std::vector<double> steps;
  std::vector<double> values;
  solver::Path points;
};

PlottedRun subsample_run(const Descent& descent) {
  // A few steps show divergence, and later ones would dominate the axis ranges.
  constexpr std::size_t max_diverged_steps = 4;
  const std::size_t dimension = descent.points.size() / descent.values.size();
  const std::size_t point_count = descent.status == Status::diverged
                                      ? std::min(max_diverged_steps + 1, descent.values.size())
                                      : descent.values.size();
  PlottedRun plotted;
  PathRecorder recorder(dimension);
  for (std::size_t k = 0; k < point_count && std::isfinite(descent.values[k]); ++k) {
    const auto step = static_cast<std::int64_t>(k);
    if (step >= recorder.get_next_step() || k + 1 == point_count)
      recorder.record(step, std::span(descent.points).subspan(k * dimension, dimension),
                      descent.values[k]);
  }
  for (PathRecorder::Snapshot& snapshot : recorder.snapshots) {
    plotted.steps.push_back(static_cast<double>(snapshot.step));
    plotted.values.push_back(snapshot.value.value());
    plotted.points.push_back(std::move(snapshot.theta));
  }
  return plotted;
}

/// Returns the runs to plot, the best first. Diverged runs are omitted unless all diverged.
std::vector<PlottedRun> select_plotted_runs(const Minimum& minimum) {
  constexpr std::size_t max_run_count = 30;
  std::vector<PlottedRun> runs;
  for (std::size_t k = 0; k < minimum.descents.size() && runs.size() < max_run_count; ++k) {
    const std::size_t descent_index = k == 0 ? minimum.best : k <= minimum.best ? k - 1 : k;
    const Descent& descent = minimum.descents[descent_index];
    if (descent.status == Status::diverged && !minimum.x.empty()) continue;
    if (PlottedRun run = subsample_run(descent); !run.points.empty())
      runs.push_back(std::move(run));
  }
  return runs;
}

/// Plots the paths on the graph of a function of one variable.
Plot plot_paths_1d(std::span<const PlottedRun> runs, const ValueFunction& function) {
  constexpr int segment_count = 200;
  constexpr double padding_fraction = 0.1;
  Plot plot{"path", "The paths along the function", "", {"x"}, {"value"}};
  for (const PlottedRun& run : runs) {
    Series& path = plot.series.emplace_back(Series{Kind::path, "", "", {}, run.values});
    for (const std::vector<double>& point : run.points) path.x.push_back(point[0]);
  }
  autoscale_axes(plot);
  Series curve{Kind::contour, "", grey};
  for (int k = 0; k <= segment_count; ++k) {
    const double x = std::lerp(plot.x.low, plot.x.high,
                               (1 + 2 * padding_fraction) * k / segment_count - padding_fraction);
    append_point(curve, x, function({&x, 1}));
  }
  plot.x.low = curve.x.front();
  plot.x.high = curve.x.back();
  plot.series.insert(plot.series.begin(), std::move(curve));
  return plot;
}

/// Plots the paths on the contours of a function of several variables. Returns `std::nullopt` if
/// there is no contour grid.
std::optional<Plot> plot_paths_2d(std::span<const PlottedRun> runs, const ValueFunction& function) {
  constexpr std::size_t grid_size = 97;  // An arbitrary function may have fine detail.
  solver::ContourSettings settings{std::vector<std::size_t>(runs[0].points[0].size()), grid_size};
  std::iota(settings.free_parameters.begin(), settings.free_parameters.end(), 0);
  const std::vector paths(std::from_range, runs | std::views::transform(&PlottedRun::points));
  const ContourGrid grid = solver::compute_contour_grid(function, paths, settings);
  if (grid.points_per_axis == 0) return std::nullopt;
  Plot plot = plot_contours(grid);
  if (!grid.is_projected) plot.x.label = "x[0]";
  if (!grid.is_projected) plot.y.label = "x[1]";
  return plot;
}

/// Gives the best run, `series[0]`, its own colour, and reverses `series` so that it is drawn last.
void highlight_best_run(std::span<Series> series) {
  for (std::size_t k = 0; k < series.size() && series.size() > 1; ++k) {
    series[k].colour = get_palette_colour(k == 0 ? 1 : 0);
    series[k].label = k == 0 ? "best start" : k == 1 ? "other starts" : "";
  }
  if (series.size() == 1) series[0].colour = get_palette_colour(0);
  std::ranges::reverse(series);
}

}  // namespace

std::vector<Plot> plots_of(const Minimum& minimum, const ValueFunction& function) {
  const std::vector<PlottedRun> runs = select_plotted_runs(minimum);
  if (runs.empty()) return {};
  Plot loss{"loss", "The value at each step", "", {"step"}, {"value"}};
  for (const PlottedRun& run : runs)
    loss.series.push_back({Kind::line, "", "", run.steps, run.values});
  highlight_best_run(loss.series);
  autoscale_loss_axes(loss);
  std::optional<Plot> path =
      runs[0].points[0].size() == 1 ? plot_paths_1d(runs, function) : plot_paths_2d(runs, function);
  if (!path) return {loss};
  highlight_best_run(std::span(path->series).subspan(1));
  path->caption = "Each open dot is a start.";
  const auto longest =
      std::ranges::max_element(runs, {}, [](const PlottedRun& run) { return run.steps.back(); });
  for (const double step : longest->steps) path->steps.push_back(fmt::format("step {}", step));
  return {loss, *path};
}

}  // namespace gradfit
