// Plots of a fit's convergence: the loss curve and the optimization path.

#include <fmt/format.h>

#include <cmath>

#include "core/path_recorder.hpp"
#include "options/options.hpp"
#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

/// Returns a subsampled series of `history`, up to its first non-finite value.
Series make_history_series(std::span<const double> history, const char* label,
                           std::size_t colour_index) {
  PathRecorder recorder(0);
  for (std::size_t k = 0; k < history.size() && std::isfinite(history[k]); ++k) {
    const auto step = static_cast<std::int64_t>(k + 1);
    k == 0 || k + 1 == history.size() ? recorder.record(step, {}, history[k])
                                      : recorder.record_if_due(step, {}, history[k]);
  }
  Series series{history.size() == 1 ? Kind::points : Kind::line, label,
                get_palette_colour(colour_index)};
  for (const PathRecorder::Snapshot& snapshot : recorder.snapshots)
    append_point(series, static_cast<double>(snapshot.step), snapshot.value.value());
  return series;
}

/// Returns the axis label of a coefficient, or of the intercept if `parameter_index` is the feature
/// count.
std::string get_parameter_label(const Model& model, std::size_t parameter_index) {
  const bool is_standardised = model.options.standardize == true;
  if (parameter_index == model.features.size())
    return is_standardised ? "intercept, at the mean" : "intercept";
  return fmt::format("coefficient of {}{}", make_feature_axis(model, parameter_index).label,
                     is_standardised ? ", standardised" : "");
}

}  // namespace

std::optional<Plot> plot_loss(const Model& model) {
  const Report& report = model.report;
  const bool is_penalised = model.options.l2 > 0 || model.options.l1 > 0;
  const char* training_label = is_penalised ? "training + penalty" : "training";
  const char* step_label = is_first_order(model.options) ? "step" : "iteration";
  Plot plot{"loss", "The loss at each step", "", {step_label}, {get_loss_label(model)}};
  if (model.survey && model.survey->path && !model.survey->path->steps.empty()) {
    const solver::PathProfile& path = model.survey->path.value();
    const std::vector<double> steps(path.steps.begin(), path.steps.end());
    const Kind kind = steps.size() == 1 ? Kind::points : Kind::line;
    plot.series.push_back({kind, training_label, get_palette_colour(0), steps, path.objectives});
    if (!path.held_out_losses.empty())
      plot.series.push_back({kind, "held out", get_palette_colour(1), steps, path.held_out_losses});
  } else if (!report.loss_history.empty()) {
    if (is_stochastic(model.options)) plot.x.label = "epoch";
    plot.series.push_back(make_history_series(report.loss_history, training_label, 0));
    if (!report.validation_history.empty())
      plot.series.push_back(make_history_series(report.validation_history, "held out", 1));
  } else {
    return std::nullopt;
  }
  plot.caption = is_first_order(model.options)
                     ? "The loss of a converging run decreases and then plateaus."
                     : "The default solver needs few iterations. On large data it starts from "
                       "the optimum of a sample.";
  if (plot.series.size() > 1)
    plot.caption += " A held-out loss that increases again indicates overfitting.";
  autoscale_loss_axes(plot);
  return plot;
}

std::optional<Plot> plot_path(const Model& model) {
  if (!model.survey->path || model.survey->path->contour_grid.points_per_axis == 0)
    return std::nullopt;
  const solver::PathProfile& path = model.survey->path.value();
  Plot plot = plot_contours(path.contour_grid);
  plot.caption = "Each contour joins parameters of equal loss. The open dot is the start.";
  if (path.contour_grid.is_projected) {
    plot.caption +=
        fmt::format(" The path in {} parameters is projected onto its two principal directions.",
                    path.free_parameters.size());
  } else {
    plot.x.label = get_parameter_label(model, path.free_parameters[0] / model.equations().size());
    plot.y.label = get_parameter_label(model, path.free_parameters[1] / model.equations().size());
  }
  if (path.is_estimated) plot.caption += " The contours are estimated from a sample of the rows.";
  for (std::size_t k = 0; k < path.steps.size(); ++k)
    plot.steps.push_back(fmt::format("step {}, loss {:.6g}", path.steps[k], path.objectives[k]));
  return plot;
}

}  // namespace gradfit::report
