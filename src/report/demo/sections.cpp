#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/demo/examples.hpp"

namespace gradfit::report {
namespace {

Plot find_plot(const std::vector<Plot>& plots, std::string_view name) {
  return plots.at(std::ranges::find(plots, name, &Plot::name) - plots.begin());
}

/// Fits line.csv by gradient descent, without standardization unless `options` requests it.
Model fit_line_example(Options options) {
  options.solver = Solver::gd;
  options.standardize = options.standardize.value_or(false);
  options.plots = true;
  return fit_example("line.csv", options);
}

/// Returns the optimization path of `fit_line_example(options)` on the contours of the loss.
Plot plot_line_example_path(std::string title, const Options& options) {
  const Model model = fit_line_example(options);
  Plot plot = find_plot(plots_of(model), "path");
  plot.title = std::move(title);
  plot.caption = model.report.status == Status::diverged
                     ? fmt::format("It diverges: the largest stable rate is {:.3g}.",
                                   model.report.stable_rate.value())
                     : "";
  return plot;
}

DemoSection make_line_section() {
  const std::vector<Plot> plots = plots_of(fit_line_example({.learning_rate = 0.15, .steps = 30}));
  return {"line",
          "Fitting a line",
          "Each line is one point in the plane of intercept and slope. Gradient descent moves from "
          "zero to "
          "the minimum of the loss.",
          {find_plot(plots, "fit"), find_plot(plots, "path"), find_plot(plots, "loss")}};
}

DemoSection make_learning_rate_section() {
  const auto plot_with_rate = [](const char* description, double rate) {
    return plot_line_example_path(fmt::format("{}: rate {}", description, rate),
                                  {.learning_rate = rate, .steps = 30});
  };
  const Plot suitable = plot_with_rate("Suitable", 0.2);
  // Uses the same axes and contours, to show the remaining distance to the minimum.
  Plot too_small = plot_with_rate("Too small", 0.005);
  too_small.x = suitable.x;
  too_small.y = suitable.y;
  too_small.series.front() = suitable.series.front();
  return {"rates",
          "The learning rate",
          "Up to thirty steps at three learning rates. Too small a rate converges slowly, and too "
          "large a rate overshoots by more at each step.",
          {too_small, suitable, plot_with_rate("Too large", 0.5)}};
}

DemoSection make_scaling_section() {
  return {"scaling",
          "Raw and standardised columns",
          "With a raw column the loss is ill-conditioned: its contours are elongated, and gradient "
          "descent converges "
          "slowly along their long axis. Standardising makes them circular.",
          {plot_line_example_path("Raw", {.learning_rate = 0.4, .steps = 12}),
           plot_line_example_path("Standardised",
                                  {.standardize = true, .learning_rate = 0.4, .steps = 12})}};
}

DemoSection make_batch_size_section() {
  const auto plot_with_batch_size = [](const char* title, std::optional<std::int64_t> batch_size) {
    return plot_line_example_path(
        title, {.standardize = true, .learning_rate = 0.06, .batch_size = batch_size, .steps = 32});
  };
  return {"batches",
          "Batch, mini-batch and stochastic descent",
          "A step computed from fewer rows is cheaper and noisier. Each run takes the same number "
          "of steps at the same learning rate.",
          {plot_with_batch_size("Batch: all 100 rows a step", {}),
           plot_with_batch_size("Mini-batch: 5 rows", 5),
           plot_with_batch_size("Stochastic: 1 row", 1)}};
}

DemoSection make_restart_section() {
  const ValueFunction double_well = [](std::span<const double> x) {
    return std::pow(x[0], 4) - 3 * x[0] * x[0] + x[0];
  };
  const std::vector<double> start{1.9};
  const Minimum minimum =
      minimize(double_well, start, {},
               {.learning_rate = 0.02, .tol = 1e-6, .restarts = 3, .bounds = {{-2, 2}}});
  const std::vector<Plot> plots = plots_of(minimum, double_well);
  return {"starts",
          "Several starts",
          fmt::format(
              "The function x⁴ − 3x² + x has two local minima, and the starting point determines "
              "which one gradient descent finds. The best of these four runs ends at x = {:.3f}.",
              minimum.x.at(0)),
          {find_plot(plots, "path"), find_plot(plots, "loss")}};
}

DemoSection make_classification_section() {
  Options options = make_blobs_batch_options();
  options.plots = true;
  const std::vector<Plot> plots = plots_of(fit_example("blobs.csv", options));
  return {"boundary",
          "Logistic regression",
          "The same update on the log-loss moves the decision boundary until it separates the two "
          "classes.",
          {find_plot(plots, "boundary"), find_plot(plots, "loss")}};
}

}  // namespace

std::vector<DemoSection> make_demo_sections() {
  return {make_line_section(),       make_learning_rate_section(), make_scaling_section(),
          make_batch_size_section(), make_restart_section(),       make_classification_section()};
}

}  // namespace gradfit::report
