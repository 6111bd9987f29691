#include <optional>
#include <utility>

#include "report/plots/plot_builders.hpp"

namespace gradfit {

std::vector<Plot> plots_of(const Model& model) {
  using namespace report;
  std::vector<Plot> plots;
  const auto add_plot = [&](std::optional<Plot> plot) {
    if (plot) plots.push_back(std::move(*plot));
  };
  add_plot(plot_cross_validation(model));
  add_plot(plot_coefficient_path(model));
  add_plot(plot_loss(model));
  if (!model.survey) return plots;
  add_plot(plot_path(model));
  if (model.survey->train.y.empty()) return plots;
  for (const auto build_plot : {plot_fit, plot_boundary, plot_predicted, plot_residuals, plot_roc,
                                plot_calibration, plot_effects}) {
    add_plot(build_plot(model));
  }
  plots.append_range(plot_terms(model));
  return plots;
}

}  // namespace gradfit
