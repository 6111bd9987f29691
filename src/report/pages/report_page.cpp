#include <fmt/format.h>

#include <algorithm>

#include "gradfit/plot.hpp"
#include "model/summary/columns.hpp"
#include "model/summary/sections.hpp"
#include "model/summary/terms.hpp"
#include "report/pages/page.hpp"
#include "report/plots/plot_builders.hpp"

namespace gradfit {

std::string report_page(const Model& model) {
  constexpr std::size_t max_listed_count = 100;
  report::HtmlPage page(fmt::format("A model of {}: {}", report::get_target_label(model),
                                    to_string(model.report.status)));
  page.add_definition_list(model::make_overview_lines(model));
  page.add_table(model::make_metric_lines(model));
  page.add_table(model::make_confusion_lines(model));
  page.add_table(model::make_likelihood_lines(model));
  page.add_table(model::make_smooth_lines(model));
  page.add_table(model::make_estimate_lines(model, max_listed_count));
  const std::size_t feature_count = std::ranges::count(model::find_unlisted_features(model), false);
  if (model.statistics && feature_count > max_listed_count)
    page.add_paragraph(fmt::format("These are the first {} of {}; `gradfit show` lists all.",
                                   max_listed_count, feature_count));
  const std::vector<Plot> plots = plots_of(model);
  const auto first_term = std::ranges::find(plots, "term", &Plot::name);
  if (first_term != plots.end()) {
    const model::TermEffects& effects = model.survey->term_effects;
    page.add_heading("Effects of the terms");
    page.add_paragraph(
        "Each plot shows a contribution to the linear predictor, minus its mean over the training "
        "rows. The marks below a curve are the percentiles of the data.");
    if (effects.effects.size() < effects.total_count)
      page.add_paragraph(fmt::format("These are the largest {} of {} effects.",
                                     effects.effects.size(), effects.total_count));
    page.add_plots({first_term, plots.end()});
  }
  page.add_heading("Plots");
  page.add_plots({plots.begin(), first_term});
  if (model.columns.empty()) return page.render_html();
  std::string note;
  std::vector<model::Line> columns =
      model::make_column_lines(model.columns, max_listed_count, note);
  columns.front() = {"Name", "Kind", "How it was parsed"};
  page.add_heading("Columns");
  page.add_table(columns, columns.front().size());
  page.add_paragraph(note);
  return page.render_html();
}

}  // namespace gradfit
