// Plots of the effect of each term, with its confidence band.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "loss/loss.hpp"
#include "options/options.hpp"
#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

using model::EffectCurve;
using model::TermEffect;

/// The curves that share one plot.
using CurveGroup = std::vector<EffectCurve>;

std::string get_margin_scale_label(const Model& model) {
  if (!model.class_equations.empty()) return "log-odds against the mean class";
  if (loss::get_link(get_loss_spec(model.options)) == loss::Link::logit)
    return model.is_classifier()
               ? fmt::format("log-odds of {}={}", get_target_label(model), model.labels.back())
               : "log-odds";
  if (model.is_classifier()) return "effect on the margin";
  if (get_loss(model.options) == Loss::poisson) return "log rate ratio";
  if (loss::get_traits(model.options).has_log_link) return "log ratio of means";
  return "effect on " + get_target_label(model);
}

/// Returns NaN if the point at `index` has no interval.
double get_half_width(const EffectCurve& curve, std::size_t index) {
  return curve.half_widths.empty() || std::isnan(curve.values[index]) ? NAN
                                                                      : curve.half_widths[index];
}

/// Appends a polygon to `plot` for each run of points of `curve` that have an interval.
void add_band(const TermEffect& effect, const EffectCurve& curve, const char* colour, Plot& plot) {
  const auto has_interval = [&](std::size_t k) { return std::isfinite(get_half_width(curve, k)); };
  for (std::size_t first = 0; first < effect.x.size(); ++first) {
    if (!has_interval(first)) continue;
    Series& band = plot.series.emplace_back(Series{Kind::band, "", colour});
    std::size_t last = first;
    for (; last < effect.x.size() && has_interval(last); ++last)
      append_point(band, effect.x[last], curve.values[last] - curve.half_widths[last]);
    for (std::size_t k = last; k-- > first;)
      append_point(band, effect.x[k], curve.values[k] + curve.half_widths[k]);
    first = last;
  }
}

/// Narrows the effect `axis` where a few very wide intervals would flatten the `curves`.
void limit_effect_axis(const CurveGroup& curves, Axis& axis) {
  double low = 0;
  double high = 0;
  std::vector<double> half_widths{0};
  for (const EffectCurve& curve : curves) {
    for (std::size_t k = 0; k < curve.values.size(); ++k) {
      low = std::fmin(low, curve.values[k]);
      high = std::fmax(high, curve.values[k]);
      if (get_half_width(curve, k) > 0) half_widths.push_back(curve.half_widths[k]);
    }
  }
  std::ranges::sort(half_widths);
  constexpr double max_median_multiple = 3;  // The band of a line is at most about this uneven.
  const double padding = high - low + max_median_multiple * half_widths[half_widths.size() / 2];
  if (!(padding > 0)) return;
  axis.low = std::max(axis.low, low - padding);
  axis.high = std::min(axis.high, high + padding);
}

void draw_effect_curves(const TermEffect& effect, const CurveGroup& curves, Plot& plot) {
  plot.x = make_column_axis(effect.variable_names[0], effect.kind);
  plot.series.push_back({Kind::guide, "", grey, {effect.x.front(), effect.x.back()}, {0, 0}});
  for (const auto [k, curve] : std::views::enumerate(curves))
    add_band(effect, curve, get_palette_colour(k), plot);
  for (const auto [k, curve] : std::views::enumerate(curves))
    plot.series.push_back({Kind::line, curve.label, get_palette_colour(k), effect.x, curve.values});
  autoscale_axes(plot);
  limit_effect_axis(curves, plot.y);
  plot.series.push_back({Kind::rug, "", grey, effect.percentiles,
                         std::vector(effect.percentiles.size(), plot.y.low)});
}

/// Draws a row for each level, with the first at the top.
void draw_level_effects(const TermEffect& effect, const CurveGroup& curves, Plot& plot) {
  const double top = static_cast<double>(effect.x.size()) - 0.5;
  const double curve_spacing = 1 / static_cast<double>(curves.size() + 1);
  plot.series.push_back({Kind::guide, "", grey, {0, 0}, {-0.5, top}});
  for (std::size_t k = 0; k < curves.size(); ++k) {
    Series intervals{Kind::line, "", get_palette_colour(k)};
    Series points{Kind::points, curves[k].label, get_palette_colour(k), {}, {}, k};
    for (const auto [level, value] : std::views::enumerate(curves[k].values)) {
      const double y =
          top - static_cast<double>(level) - curve_spacing * static_cast<double>(k + 1);
      const double half_width = get_half_width(curves[k], level);
      append_point(points, value, y);
      append_point(intervals, value - half_width, y);
      append_point(intervals, value + half_width, y);
      append_point(intervals, NAN, NAN);
    }
    if (!curves[k].half_widths.empty()) plot.series.push_back(std::move(intervals));
    plot.series.push_back(std::move(points));
  }
  autoscale_axes(plot);
  limit_effect_axis(curves, plot.x);
  plot.y = {.label = "", .low = -0.5, .high = top};
  plot.y.names.assign_range(effect.level_names | std::views::reverse);
}

/// Sets the caption and the `band_note` of `plot`.
void write_effect_caption(const Model& model, const TermEffect& effect, const CurveGroup& curves,
                          Plot& plot) {
  // Names can be arbitrarily long, and the title already has those of the variables.
  constexpr std::size_t max_term_list_size = 200;
  const model::TermEffects& effects = model.survey->term_effects;
  const char* band_name = effect.level_names.empty() ? "band" : "intervals";
  const std::string terms = fmt::format("{}", fmt::join(effect.term_names, " + "));
  plot.caption =
      terms.size() <= max_term_list_size ? "The centred effect of " + terms : "The centred effect";
  const auto lacks_interval = [](const EffectCurve& curve) {
    return std::ranges::any_of(curve.half_widths, [](double width) { return std::isnan(width); });
  };
  if (!effects.missing_band_reason.empty()) {
    plot.band_note =
        fmt::format("No confidence {}, because {}.", band_name, effects.missing_band_reason);
  } else if (std::ranges::any_of(curves, lacks_interval)) {
    plot.band_note = fmt::format(
        "No confidence {} where the effect is not identified, because terms are collinear or no "
        "row has those values.",
        band_name);
  } else {
    plot.caption +=
        fmt::format(", with {}95% {} {}", effect.level_names.empty() ? "a pointwise " : "",
                    effects.is_bayesian ? "Bayesian" : "confidence", band_name);
  }
  plot.caption += '.';
  if (effect.is_averaged) plot.caption += " It is averaged over its other interactions.";
  if (effect.omits_levels) plot.caption += " Only the most frequent levels are shown.";
  if (model.class_equations.size() > model::max_curve_count)
    plot.caption += " Only the most frequent classes are shown.";
  if (!plot.band_note.empty()) plot.caption += ' ' + plot.band_note;
}

Plot plot_curve_group(const Model& model, const TermEffect& effect, const CurveGroup& curves) {
  Plot plot{"term", fmt::format("{}", fmt::join(effect.variable_names, " by ")), ""};
  plot.keys = effect.variable_names;
  plot.keys.append_range(effect.term_names);
  const bool has_levels = !effect.level_names.empty();
  (has_levels ? draw_level_effects : draw_effect_curves)(effect, curves, plot);
  (has_levels ? plot.x : plot.y).label = get_margin_scale_label(model);
  write_effect_caption(model, effect, curves, plot);
  return plot;
}

}  // namespace

std::vector<Plot> plot_terms(const Model& model) {
  std::vector<Plot> plots;
  for (const TermEffect& effect : model.survey->term_effects.effects) {
    CurveGroup curves = effect.curves;
    if (model.class_equations.empty() || effect.variable_names.size() == 1) {
      for (EffectCurve& curve : curves) {
        if (!model.class_equations.empty()) curve.label = model.labels[curve.equation_index];
      }
      plots.push_back(plot_curve_group(model, effect, curves));
      continue;
    }
    // Under softmax, an interaction has a plot for each class.
    std::ranges::stable_sort(curves, {}, &EffectCurve::equation_index);
    const auto has_same_class = [](const EffectCurve& left, const EffectCurve& right) {
      return left.equation_index == right.equation_index;
    };
    for (const auto group : curves | std::views::chunk_by(has_same_class)) {
      plots.push_back(plot_curve_group(model, effect, {std::from_range, group}));
      plots.back().title += ", for " + model.labels[group.front().equation_index];
    }
  }
  return plots;
}

}  // namespace gradfit::report
