// Plots of predictions against targets, on the held-out rows if there are any.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "loss/loss.hpp"
#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

const Survey::SampledRows& get_evaluation_rows(const Model& model) {
  return model.survey->test ? model.survey->test.value() : model.survey->train;
}

const char* get_evaluation_set_name(const Model& model) {
  return model.survey->test ? "held-out" : "training";
}

/// A row's score for one class, and whether the row belongs to that class.
struct ScoredRow {
  double score;
  double weight;
  bool is_positive;
};

/// Returns the positive class of a binary model, or else the classes of largest total weight, at
/// most one for each palette colour.
std::vector<std::size_t> select_plotted_classes(const Model& model) {
  if (model.labels.size() == 2) return {1};
  const Survey::SampledRows& rows = get_evaluation_rows(model);
  std::vector<double> class_weights(model.labels.size());
  for (std::size_t row = 0; row < rows.y.size(); ++row)
    class_weights[static_cast<std::size_t>(rows.y[row])] += rows.weights[row];
  std::vector classes(std::from_range, std::views::iota(0UZ, class_weights.size()));
  std::ranges::stable_sort(classes, std::greater(),
                           [&](std::size_t k) { return class_weights[k]; });
  classes.resize(std::min(classes.size(), palette.size()));
  std::ranges::sort(classes);
  return classes;
}

/// For each plotted class, calls `draw` with a new empty series and the rows in ascending order of
/// score. The score is the margin for two classes, and the probability for more.
template <class Draw>
void draw_each_class(const Model& model, Plot& plot, const Draw& draw) {
  const Survey::SampledRows& rows = get_evaluation_rows(model);
  const std::size_t output_count = model.equations().size();
  std::vector<double> scores = rows.margins;
  for (std::size_t row = 0; row < rows.y.size() && output_count > 1; ++row)
    loss::evaluate_softmax(0, std::span(scores).subspan(row * output_count, output_count));
  plot.series.push_back({Kind::guide, "", grey, {0, 1}, {0, 1}});
  for (const std::size_t k : select_plotted_classes(model)) {
    std::vector<ScoredRow> scored_rows;
    scored_rows.reserve(rows.y.size());
    for (std::size_t row = 0; row < rows.y.size(); ++row)
      scored_rows.push_back({scores[row * output_count + k % output_count], rows.weights[row],
                             rows.y[row] == static_cast<double>(k)});
    std::ranges::sort(scored_rows, {}, &ScoredRow::score);
    const char* colour = get_palette_colour(plot.series.size() - 1);
    draw(plot.series.emplace_back(Series{Kind::line, model.labels[k], colour}), scored_rows);
  }
  autoscale_axes(plot);
  if (rows.y.size() < rows.population_size)
    plot.caption +=
        fmt::format(" It is drawn from {} of the {} rows.", rows.y.size(), rows.population_size);
}

/// Fills `curve` with the ROC curve of `scored_rows`, which are in ascending order of score.
void trace_roc(Series& curve, std::span<const ScoredRow> scored_rows) {
  constexpr double min_point_distance = 0.004;  // About a pixel.
  std::array<double, 2> class_weights{};
  for (const ScoredRow& scored_row : scored_rows)
    class_weights[scored_row.is_positive ? 1 : 0] += scored_row.weight;
  if (class_weights[0] == 0 || class_weights[1] == 0) return;
  std::array<double, 2> rates{};
  curve.x = curve.y = {0};
  for (std::size_t k = scored_rows.size(); k-- > 0;) {
    const std::size_t class_index = scored_rows[k].is_positive ? 1 : 0;
    rates[class_index] += scored_rows[k].weight / class_weights[class_index];
    const bool has_moved =
        rates[0] + rates[1] > curve.x.back() + curve.y.back() + min_point_distance;
    if (k > 0 && (scored_rows[k - 1].score == scored_rows[k].score || !has_moved)) continue;
    append_point(curve, rates[0], rates[1]);
  }
}

/// Fills `curve` with the mean predicted probability and the observed frequency in bins of equal
/// weight. Rows with equal scores stay in one bin.
void trace_calibration(Series& curve, std::span<const ScoredRow> scored_rows, bool are_margins) {
  constexpr double max_bin_count = 10;
  constexpr double min_rows_per_bin = 15;  // The observed frequency in fewer rows is mostly noise.
  const double bin_count = std::clamp(
      std::floor(static_cast<double>(scored_rows.size()) / min_rows_per_bin), 2.0, max_bin_count);
  double total_weight = 0;
  for (const ScoredRow& scored_row : scored_rows) total_weight += scored_row.weight;
  Point2d sums;
  double bin_weight = 0;
  double cumulative_weight = 0;
  for (std::size_t k = 0; k < scored_rows.size(); ++k) {
    const ScoredRow& scored_row = scored_rows[k];
    sums.x += scored_row.weight *
              (are_margins ? loss::LogitLink::invert(scored_row.score) : scored_row.score);
    sums.y += scored_row.is_positive ? scored_row.weight : 0;
    bin_weight += scored_row.weight;
    cumulative_weight += scored_row.weight;
    const bool is_bin_full =
        cumulative_weight * bin_count >= total_weight * static_cast<double>(curve.x.size() + 1);
    if (k + 1 < scored_rows.size() &&
        (!is_bin_full || scored_rows[k + 1].score == scored_row.score))
      continue;
    append_point(curve, sums.x / bin_weight, sums.y / bin_weight);
    sums = {};
    bin_weight = 0;
  }
}

/// Adds a scatter of the targets, or of the residuals, against the predictions to `plot`.
std::optional<Plot> scatter_predictions(const Model& model, Plot plot, bool as_residuals) {
  if (model.is_classifier()) return std::nullopt;
  const Survey::SampledRows& rows = get_evaluation_rows(model);
  plot.caption += fmt::format(" These are {} rows.", get_evaluation_set_name(model)) +
                  describe_plotted_rows(model, rows);
  plot.x.label = "predicted " + get_target_label(model);
  Series& points = plot.series.emplace_back(Series{Kind::points, "", get_palette_colour(0)});
  for (const std::size_t row : select_plotted_rows(rows)) {
    points.x.push_back(loss::apply_inverse_link(get_loss_spec(model.options), rows.margins[row]));
    points.y.push_back(rows.y[row] - (as_residuals ? points.x.back() : 0));
  }
  autoscale_axes(plot);
  const std::vector<double> ends{plot.x.low, plot.x.high};
  plot.series.push_back(
      {Kind::guide, "", palette.back(), ends, as_residuals ? std::vector{0.0, 0.0} : ends});
  return plot;
}

}  // namespace

std::optional<Plot> plot_predicted(const Model& model) {
  Plot plot{"predicted", "Predicted against actual",
            "A perfect model would put each point on the dashed line."};
  plot.y.label = "actual " + get_target_label(model);
  return scatter_predictions(model, std::move(plot), false);
}

std::optional<Plot> plot_residuals(const Model& model) {
  Plot plot{"residuals", "Residuals",
            "Curvature or a changing spread indicates a pattern that the model misses."};
  plot.y.label = "actual − predicted";
  return scatter_predictions(model, std::move(plot), true);
}

std::optional<Plot> plot_roc(const Model& model) {
  if (!model.is_classifier()) return std::nullopt;
  Plot plot{"roc", "ROC curve", "", {"false positive rate"}, {"true positive rate"}};
  plot.caption = fmt::format("On the {} rows. The dashed line is the chance level.",
                             get_evaluation_set_name(model));
  draw_each_class(model, plot, trace_roc);
  return plot;
}

std::optional<Plot> plot_calibration(const Model& model) {
  if (!loss::get_traits(model.options).has_probabilities) return std::nullopt;
  Plot plot{"calibration", "Calibration", "", {"predicted probability"}, {"observed frequency"}};
  plot.caption = fmt::format("On the {} rows, in bins. The dashed line is perfect calibration.",
                             get_evaluation_set_name(model));
  draw_each_class(model, plot, [&](Series& curve, std::span<const ScoredRow> scored_rows) {
    trace_calibration(curve, scored_rows, model.labels.size() == 2);
  });
  for (std::size_t k = 1, line_count = plot.series.size(); k < line_count; ++k) {
    const Series line = plot.series[k];
    plot.series.push_back({Kind::points, "", line.colour, line.x, line.y, k - 1});
  }
  return plot;
}

}  // namespace gradfit::report
