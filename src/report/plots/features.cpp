// Plots against the features: the fitted line, the decision boundary, and the effect sizes.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "loss/loss.hpp"
#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

constexpr int curve_segment_count = 120;

/// a + b x + c y
struct AffineFunction {
  double a = 0;
  double b = 0;
  double c = 0;

  [[nodiscard]] double evaluate(Point2d point) const { return a + b * point.x + c * point.y; }
  AffineFunction operator-(const AffineFunction& other) const {
    return {a - other.a, b - other.b, c - other.c};
  }
};

/// Returns each class's margin as a function of the two plotted features. A model with one equation
/// gets the zero function first, for the negative class.
std::vector<AffineFunction> get_class_margins(const Model& model) {
  const std::vector<std::size_t>& feature_indices = model.survey->plotted_features;
  std::vector<AffineFunction> margins(model.equations().size() == 1 ? 1 : 0);
  for (const Equation& equation : model.equations()) {
    margins.push_back({equation.intercept, equation.coefficients[feature_indices[0]],
                       equation.coefficients[feature_indices[1]]});
  }
  return margins;
}

/// Sutherland–Hodgman clipping: returns the part of the convex `polygon` where `half_plane` >= 0,
/// and appends the points where its edges cross 0 to `intersections`.
std::vector<Point2d> clip_polygon(std::span<const Point2d> polygon,
                                  const AffineFunction& half_plane,
                                  std::vector<Point2d>& intersections) {
  std::vector<Point2d> clipped;
  for (std::size_t k = 0; k < polygon.size(); ++k) {
    const Point2d from = polygon[k];
    const Point2d to = polygon[(k + 1) % polygon.size()];
    if (half_plane.evaluate(from) >= 0) clipped.push_back(from);
    if ((half_plane.evaluate(from) >= 0) == (half_plane.evaluate(to) >= 0)) continue;
    const double fraction =
        half_plane.evaluate(from) / (half_plane.evaluate(from) - half_plane.evaluate(to));
    clipped.push_back(intersections.emplace_back(
        Point2d{std::lerp(from.x, to.x, fraction), std::lerp(from.y, to.y, fraction)}));
  }
  return clipped;
}

/// Returns the polygon within the axis ranges where class `k` has the largest margin, disregarding
/// `ignored_class`.
std::vector<Point2d> compute_class_region(const Plot& plot, std::span<const AffineFunction> margins,
                                          std::size_t k, std::size_t ignored_class) {
  std::vector<Point2d> polygon{{plot.x.low, plot.y.low},
                               {plot.x.high, plot.y.low},
                               {plot.x.high, plot.y.high},
                               {plot.x.low, plot.y.high}};
  std::vector<Point2d> unused;
  for (std::size_t other = 0; other < margins.size(); ++other) {
    if (other != k && other != ignored_class)
      polygon = clip_polygon(polygon, margins[k] - margins[other], unused);
  }
  return polygon;
}

/// Returns the points of `plot_fit` for a model of one plotted feature, without its margins.
model::FittedCurve select_fit_points(const Survey::SampledRows& rows) {
  model::FittedCurve curve;
  for (const std::size_t row : select_plotted_rows(rows)) {
    curve.sample_x.push_back(rows.x[row]);
    curve.sample_y.push_back(rows.y[row]);
  }
  return curve;
}

/// Sets the margins of `curve` over the range of `axis`, for a model of one plotted feature.
void compute_linear_margins(const Model& model, const Axis& axis, model::FittedCurve& curve) {
  const bool is_curved = model.is_classifier() || loss::get_traits(model.options).has_log_link;
  const int segment_count = is_curved ? curve_segment_count : 1;
  const std::size_t feature_index = model.survey->plotted_features[0];
  for (int step = 0; step <= segment_count; ++step) {
    const double x = curve.x.emplace_back(
        std::lerp(axis.low, axis.high, static_cast<double>(step) / segment_count));
    for (const Equation& equation : model.equations())
      curve.margins.push_back(equation.intercept + equation.coefficients[feature_index] * x);
  }
}

/// Adds each class's probability along `curve`; for two classes, only that of the positive one.
void add_probability_curves(const Model& model, const model::FittedCurve& curve, Plot& plot) {
  const std::size_t output_count = model.equations().size();
  const std::size_t first_class = output_count == 1 ? 1 : 0;
  std::vector<Series> curves;
  for (std::size_t k = first_class; k < model.labels.size(); ++k)
    curves.push_back({Kind::line, "probability of " + model.labels[k], get_palette_colour(k)});
  for (const auto [x, margins] :
       std::views::zip(curve.x, curve.margins | std::views::chunk(output_count))) {
    std::vector<double> probabilities(first_class);
    probabilities.append_range(margins);
    loss::evaluate_softmax(0, probabilities);
    for (std::size_t k = first_class; k < probabilities.size(); ++k)
      append_point(curves[k - first_class], x, probabilities[k]);
  }
  plot.series.append_range(curves);
}

std::string get_effect_label(const Model& model) {
  if (!model.class_equations.empty()) return "largest change in log-odds";
  if (loss::get_link(get_loss_spec(model.options)) == loss::Link::logit)
    return "change in log-odds";
  if (model.is_classifier()) return "change in margin";
  const bool has_log_link = loss::get_traits(model.options).has_log_link;
  return (has_log_link ? "change in log " : "change in ") + get_target_label(model);
}

}  // namespace

std::optional<Plot> plot_fit(const Model& model) {
  const Survey& plot_data = *model.survey;
  const bool has_probabilities =
      loss::get_traits(model.options).has_probabilities && model.labels.size() <= palette.size();
  const bool is_linear = plot_data.plotted_features.size() == 1;
  const std::optional<model::FittedCurve>& stored_curve = plot_data.term_effects.fitted_curve;
  if ((!is_linear && !stored_curve) || (model.is_classifier() && !has_probabilities))
    return std::nullopt;
  model::FittedCurve curve =
      is_linear || !stored_curve ? select_fit_points(plot_data.train) : *stored_curve;
  const char* curve_name = has_probabilities ? "probabilities" : is_linear ? "line" : "curve";
  Plot plot{"fit",
            fmt::format("The data and the fitted {}", curve_name),
            "Each point is a training row.",
            is_linear ? make_feature_axis(model, plot_data.plotted_features[0])
                      : make_column_axis(curve.name, curve.kind),
            {has_probabilities ? "probability" : get_target_label(model)}};
  plot.caption += is_linear ? describe_plotted_rows(model, plot_data.train)
                            : describe_row_sample(model, curve.sample_x.size(),
                                                  plot_data.train.population_size, false);
  const std::size_t class_count = std::max(1UZ, model.labels.size());
  for (std::size_t k = 0; k < class_count; ++k)
    plot.series.push_back(
        {Kind::points, has_probabilities ? "" : "rows", get_palette_colour(k), {}, {}, k});
  for (const auto [x, y] : std::views::zip(curve.sample_x, curve.sample_y)) {
    // With more than two classes, each is drawn in its own horizontal strip below the curves.
    constexpr double strip_spacing = -0.05;
    append_point(plot.series[has_probabilities ? static_cast<std::size_t>(y) : 0], x,
                 class_count > 2 ? strip_spacing * (y + 1) : y);
  }
  autoscale_axes(plot);
  if (is_linear) compute_linear_margins(model, plot.x, curve);
  if (has_probabilities) {
    add_probability_curves(model, curve, plot);
    plot.y.high = 1.05;
    return plot;
  }
  Series& line = plot.series.emplace_back(Series{Kind::line, "model", get_palette_colour(1)});
  for (const auto [x, margin] : std::views::zip(curve.x, curve.margins))
    append_point(line, x, loss::apply_inverse_link(get_loss_spec(model.options), margin));
  return plot;
}

std::optional<Plot> plot_boundary(const Model& model) {
  constexpr std::size_t max_class_count = 21;  // 7 colours × 3 marker shapes.
  const Survey& plot_data = *model.survey;
  const std::size_t class_count = model.labels.size();
  if (plot_data.plotted_features.size() != 2 || class_count == 0 || class_count > max_class_count)
    return std::nullopt;
  Plot plot{"boundary", "The decision boundary",
            "Each region has the colour of the class that is predicted there." +
                describe_plotted_rows(model, plot_data.train),
            make_feature_axis(model, plot_data.plotted_features[0]),
            make_feature_axis(model, plot_data.plotted_features[1])};
  for (std::size_t k = 0; k < class_count; ++k)
    plot.series.push_back({Kind::points, model.labels[k], get_palette_colour(k), {}, {}, k});
  for (const std::size_t row : select_plotted_rows(plot_data.train)) {
    append_point(plot.series[static_cast<std::size_t>(plot_data.train.y[row])],
                 plot_data.train.x[2 * row], plot_data.train.x[2 * row + 1]);
  }
  autoscale_axes(plot);

  const std::vector<AffineFunction> margins = get_class_margins(model);
  Series boundary{Kind::line, "boundary", palette.back()};
  for (std::size_t k = 0; k < class_count; ++k) {
    append_points(
        *plot.series.insert(plot.series.begin(), {Kind::region, "", get_palette_colour(k)}),
        compute_class_region(plot, margins, k, k));
    for (std::size_t other = 0; other < k; ++other) {
      std::vector<Point2d> intersections;
      clip_polygon(compute_class_region(plot, margins, k, other), margins[k] - margins[other],
                   intersections);
      intersections.push_back({NAN, NAN});
      append_points(boundary, intersections);
    }
  }
  plot.series.push_back(std::move(boundary));
  return plot;
}

std::optional<Plot> plot_effects(const Model& model) {
  constexpr std::size_t max_bar_count = 15;
  const bool is_multiclass = !model.class_equations.empty();
  std::vector<double> effects(model.features.size());
  for (std::size_t j = 0; j < effects.size(); ++j) {
    const auto [min_equation, max_equation] = std::ranges::minmax_element(
        model.equations(), {}, [&](const Equation& equation) { return equation.coefficients[j]; });
    effects[j] =
        (max_equation->coefficients[j] - (is_multiclass ? min_equation->coefficients[j] : 0)) *
        model.survey->columns[j].standard_deviation;
  }
  std::vector<std::size_t> order;
  if (model.design.terms.empty()) order.assign_range(std::views::iota(0UZ, effects.size()));
  for (const Term& term : model.design.terms) {
    if (term.is_absorbed) continue;
    if (term.factors.size() > 1 || has_basis_functions(model, term)) return std::nullopt;
    order.append_range(
        std::views::iota(term.first_feature, term.first_feature + term.feature_count));
  }
  if (order.size() < 2) return std::nullopt;
  const std::size_t bar_count = std::min(max_bar_count, order.size());
  std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(bar_count),
                            std::greater(), [&](std::size_t j) { return std::abs(effects[j]); });

  Plot plot{"effects", "Coefficients by effect", "", {get_effect_label(model)}, {"feature"}};
  plot.caption =
      "Each coefficient times its feature's standard deviation, so a rare level has a small "
      "effect.";
  const double top = static_cast<double>(bar_count) - 0.5;
  plot.series = {{Kind::bars, "", get_palette_colour(0)},
                 {Kind::bars, "", get_palette_colour(1)},
                 {Kind::contour, "", grey, {0, 0}, {-0.5, top}}};
  if (bar_count < order.size())
    plot.caption += fmt::format(" These are the largest {} of {}.", bar_count, order.size());
  for (std::size_t k = bar_count; k-- > 0;) {
    const double effect = effects[order[k]];
    append_point(plot.series[effect < 0 ? 1 : 0], effect, static_cast<double>(plot.y.names.size()));
    plot.y.names.push_back(model.features[order[k]]);
  }
  autoscale_axes(plot);
  plot.y.low = -0.5;
  plot.y.high = top;
  return plot;
}

}  // namespace gradfit::report
