#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "gradfit/plot.hpp"
#include "report/svg/text.hpp"
#include "report/svg/ticks.hpp"

namespace gradfit {
namespace {

using namespace report;
using Kind = Series::Kind;

/// In pixels. At this width the text is still legible on a phone.
constexpr double plot_width = 420;
constexpr double line_height = 1.4 * font_size;
constexpr double spacing = 6;

struct Pixel {
  double x = 0;
  double y = 0;
};

/// Renders one plot as SVG elements, with its top left corner at the origin.
class PlotRenderer {
 public:
  explicit PlotRenderer(const Plot& plot) : plot_(plot) {
    constexpr double default_height = 240;
    constexpr double bold_width_ratio = 1.13;  // Of DejaVu Sans.
    constexpr double right_margin = 26;        // For half of the last tick label.
    append_svg(R"(<text x="{}" y="{}" font-weight="bold">{}</text>)", spacing, line_height,
               elide_and_escape(plot.title, (plot_width - 2 * spacing) / bold_width_ratio));
    draw_legend();
    const auto name_count = static_cast<double>(plot.y.names.size());
    area_size_.y = name_count > 0 ? std::max(4 * line_height, name_count * compute_row_height())
                                  : default_height;
    y_ticks_ = choose_ticks(plot.y, area_size_.y, false);
    double tick_label_width = 0;
    for (const Tick& tick : y_ticks_.entries) {
      for (const std::string& line : wrap_tick_label(tick.label))
        tick_label_width = std::max(tick_label_width, estimate_text_width(line));
    }
    area_origin_.x = std::round(line_height + tick_label_width + 3 * spacing);
    area_size_.x = plot_width - area_origin_.x - (plot.x.is_date ? 1.7 : 1) * right_margin;
    draw_axes();
    append_svg(R"(<svg x="{}" y="{}" width="{}" height="{}" fill="none">)", area_origin_.x,
               area_origin_.y, area_size_.x, area_size_.y);
    for (const Series& series : plot.series) draw_series(series);
    append_svg("</svg>");
  }

  [[nodiscard]] const std::string& get_svg() const { return svg_; }
  [[nodiscard]] double get_height() const {
    return std::round(area_origin_.y + area_size_.y + 2 * line_height + 2 * spacing);
  }

 private:
  template <class... Values>
  void append_svg(fmt::format_string<Values...> format, Values&&... values) {
    fmt::format_to(std::back_inserter(svg_), format, std::forward<Values>(values)...);
  }

  void draw_text(double x, double y, std::string_view escaped_text) {
    append_svg(R"(<text x="{:.1f}" y="{:.1f}">{}</text>)", x, y, escaped_text);
  }

  static std::string elide_and_escape(std::string_view text, double max_width) {
    return escape_html(elide_middle(text, max_width));
  }

  static std::vector<std::string> wrap_tick_label(std::string_view label) {
    constexpr double max_width = 150;
    constexpr std::size_t max_line_count = 3;
    return wrap_text(label, max_width, max_line_count);
  }

  /// Returns the pixels for each name of the y axis, which fit its label and a marker per series.
  [[nodiscard]] double compute_row_height() const {
    constexpr double marker_height = 8;
    const auto marker_count = std::ranges::count(plot_.series, Kind::points, &Series::kind);
    double height = marker_height * static_cast<double>(marker_count + 1);
    for (const std::string& name : plot_.y.names)
      height = std::max(height, line_height * static_cast<double>(wrap_tick_label(name).size()));
    return height;
  }

  /// Maps `value` to 0 at `axis.low` and to 1 at `axis.high`.
  static double to_axis_fraction(const Axis& axis, double value) {
    constexpr double max_fraction = 100;  // Far enough outside the data area to be invisible.
    const double fraction = axis.is_logarithmic
                                ? std::log(value / axis.low) / std::log(axis.high / axis.low)
                                : (value - axis.low) / (axis.high - axis.low);
    return std::clamp(fraction, -max_fraction, max_fraction);
  }

  /// Converts data coordinates to pixels relative to the data area, rounded to 0.1 pixel.
  [[nodiscard]] Pixel to_pixel(double x, double y) const {
    return {std::round(10 * area_size_.x * to_axis_fraction(plot_.x, x)) / 10,
            std::round(10 * area_size_.y * (1 - to_axis_fraction(plot_.y, y))) / 10};
  }

  /// Calls `visit` with each finite point in pixels, and whether the previous point was finite too.
  template <class Visit>
  void for_each_point(const Series& series, const Visit& visit) const {
    bool is_connected = false;
    for (std::size_t k = 0; k < std::min(series.x.size(), series.y.size()); ++k) {
      const Pixel point = to_pixel(series.x[k], series.y[k]);
      const bool is_finite = std::isfinite(point.x + point.y);
      if (is_finite) visit(point, is_connected);
      is_connected = is_finite;
    }
  }

  /// Draws the legend, wrapping it as needed, and sets the top of the data area below it.
  void draw_legend() {
    constexpr double swatch_width = 18;
    constexpr double max_label_width = plot_width - swatch_width - 3 * spacing;
    Pixel cursor{plot_width, line_height};
    for (const Series& series : plot_.series) {
      if (series.label.empty()) continue;
      const std::string label = elide_middle(series.label, max_label_width);
      const double width = swatch_width + spacing + estimate_text_width(label);
      if (cursor.x + width > plot_width - spacing) cursor = {spacing, cursor.y + line_height};
      const Pixel middle{cursor.x + swatch_width / 2, cursor.y - font_size / 3};
      if (series.kind == Kind::points) {
        append_svg(R"(<g fill="{}">)", escape_html(series.colour));
        draw_marker(middle, series.shape, 4);
        append_svg("</g>");
      } else {
        append_svg(R"(<path d="M{:.1f} {:.1f}h{}" stroke="{}" stroke-width="2"/>)", cursor.x,
                   middle.y, swatch_width, escape_html(series.colour));
      }
      draw_text(cursor.x + swatch_width + spacing, cursor.y, escape_html(label));
      cursor.x += width + 2 * spacing;
    }
    area_origin_.y = std::round(cursor.y + 2 * spacing);
  }

  static std::string format_axis_label(const Axis& axis, const AxisTicks& ticks, double max_width) {
    const std::string suffix = ticks.scale_note.empty() ? "" : " (" + ticks.scale_note + ")";
    return elide_and_escape(axis.label, max_width - estimate_text_width(suffix)) + suffix;
  }

  void draw_axes() {
    const Pixel end{area_origin_.x + area_size_.x, area_origin_.y + area_size_.y};
    const AxisTicks x_ticks = choose_ticks(plot_.x, area_size_.x, true);
    std::string grid;
    append_svg(R"(<g text-anchor="middle">)");
    for (const Tick& tick : x_ticks.entries) {
      const double x = area_origin_.x + to_pixel(tick.value, plot_.y.low).x;
      grid += fmt::format("M{:.1f} {}v{}", x, area_origin_.y, area_size_.y);
      draw_text(x, end.y + line_height, tick.label);
    }
    const double middle = std::min(
        area_origin_.x + area_size_.x / 2,
        plot_width - std::min(estimate_text_width(plot_.x.label), plot_width) / 2 - spacing);
    draw_text(
        middle, end.y + 2 * line_height + 2,
        format_axis_label(plot_.x, x_ticks, 2 * std::min(middle, plot_width - middle) - spacing));
    append_svg(R"x(<text transform="translate({:.1f} {:.1f}) rotate(-90)">{}</text>)x", line_height,
               area_origin_.y + area_size_.y / 2,
               format_axis_label(plot_.y, y_ticks_, area_size_.y + spacing));
    append_svg(R"(</g><g text-anchor="end">)");
    for (const Tick& tick : y_ticks_.entries) {
      const double y = area_origin_.y + to_pixel(plot_.x.low, tick.value).y;
      if (plot_.y.names.empty())
        grid += fmt::format("M{} {:.1f}h{}", area_origin_.x, y, area_size_.x);
      const std::vector<std::string> lines = wrap_tick_label(tick.label);
      double baseline = y + font_size / 3 - line_height * static_cast<double>(lines.size() - 1) / 2;
      for (const std::string& line : lines) {
        append_svg(R"(<text x="{}" y="{:.1f}">{}</text>)", area_origin_.x - spacing, baseline,
                   escape_html(line));
        baseline += line_height;
      }
    }
    append_svg(R"(</g><path d="{}" stroke="#ebebeb"/>)", grid);
    append_svg(R"(<rect x="{}" y="{}" width="{}" height="{:.1f}" fill="none" stroke="#999"/>)",
               area_origin_.x, area_origin_.y, area_size_.x, area_size_.y);
  }

  void draw_marker(Pixel point, std::size_t shape, int radius) {
    if (shape % 3 == 0)
      return append_svg(R"(<circle cx="{}" cy="{}" r="{}"/>)", point.x, point.y, radius);
    if (shape % 3 == 1)
      return append_svg(R"(<path d="M{0} {1}m0-{2}l{2} {3}h-{3}z"/>)", point.x, point.y,
                        radius + 0.5, 2 * radius + 1);
    append_svg(R"(<path d="M{0} {1}m-{2}-{2}h{3}v{3}h-{3}z"/>)", point.x, point.y, radius,
               2 * radius);
  }

  /// Draws `series` as one SVG path with the extra `attributes`. A polygon is filled, not stroked.
  void draw_line(const Series& series, std::string_view attributes) {
    append_svg(R"(<path d=")");
    for_each_point(series, [&](Pixel point, bool is_connected) {
      append_svg("{}{} {}", is_connected ? 'L' : 'M', point.x, point.y);
    });
    const bool is_polygon = series.kind == Kind::region || series.kind == Kind::band;
    append_svg(R"(" {}="{}" {}/>)", is_polygon ? "fill" : "stroke", escape_html(series.colour),
               attributes);
  }

  void draw_points(const Series& series) {
    constexpr std::size_t max_opaque_count = 30;
    append_svg(R"(<g fill="{}" fill-opacity="{}">)", escape_html(series.colour),
               series.x.size() > max_opaque_count ? 0.55 : 1);
    for_each_point(
        series, [&](Pixel point, bool /*is_connected*/) { draw_marker(point, series.shape, 3); });
    append_svg("</g>");
  }

  void draw_bars(const Series& series) {
    const double zero = to_pixel(0, 0).x;
    append_svg(R"(<path stroke="{}" stroke-width="{:.1f}" d=")", escape_html(series.colour),
               0.7 * line_height);
    for_each_point(series, [&](Pixel point, bool /*is_connected*/) {
      append_svg("M{} {}H{}", zero, point.y, point.x);
    });
    append_svg(R"("/>)");
  }

  void draw_rug(const Series& series) {
    append_svg(R"(<path stroke="{}" d=")", escape_html(series.colour));
    for_each_point(series, [&](Pixel point, bool /*is_connected*/) {
      append_svg("M{} {}v-7", point.x, point.y);
    });
    append_svg(R"("/>)");
  }

  /// Draws an optimization path. replay.js selects its elements by their class attributes.
  void draw_path(const Series& series) {
    std::vector<Pixel> points;
    for_each_point(series, [&](Pixel point, bool /*is_connected*/) { points.push_back(point); });
    if (points.empty()) return;
    append_svg(
        R"(<g class="path" stroke="{0}" fill="{0}"><polyline fill="none" stroke-width="1.5" stroke-linejoin="round" points=")",
        escape_html(series.colour));
    for (const Pixel point : points) append_svg("{},{} ", point.x, point.y);
    append_svg(R"("/><g class="dots" stroke="none">)");
    for (const Pixel point : points) draw_marker(point, 0, 2);
    append_svg(R"(</g><circle cx="{}" cy="{}" r="4.5" fill="#fff" stroke-width="2"/>)", points[0].x,
               points[0].y);
    append_svg(R"(<circle class="head" cx="{}" cy="{}" r="4.5" stroke="#fff"/></g>)",
               points.back().x, points.back().y);
  }

  void draw_series(const Series& series) {
    switch (series.kind) {
      case Kind::line:
        return draw_line(series, R"(stroke-width="2" stroke-linejoin="round")");
      case Kind::guide:
        return draw_line(series, R"(stroke-dasharray="5 4")");
      case Kind::contour:
        return draw_line(series, R"(stroke-width="0.8" stroke-linecap="round")");
      case Kind::region:
        return draw_line(series, R"(fill-opacity="0.1")");
      case Kind::points:
        return draw_points(series);
      case Kind::bars:
        return draw_bars(series);
      case Kind::path:
        return draw_path(series);
      case Kind::band:
        return draw_line(series, R"(fill-opacity="0.2")");
      case Kind::rug:
        return draw_rug(series);
    }
  }

  const Plot& plot_;
  Pixel area_origin_;  ///< The top left corner of the data area.
  Pixel area_size_;
  AxisTicks y_ticks_;
  std::string svg_;
};

}  // namespace

std::string to_svg(std::span<const Plot> plots) {
  std::string body;
  std::string titles;
  double width = 0;
  double height = 0;
  for (const Plot& plot : plots) {
    const PlotRenderer renderer(plot);
    body += fmt::format("<g transform=\"translate({} 0)\">{}</g>\n", width, renderer.get_svg());
    titles += (titles.empty() ? "" : "; ") + plot.title;
    width += plot_width;
    height = std::max(height, renderer.get_height());
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" width="{0}" height="{1}" role="img" )"
      R"(aria-label="{2}" font-family="system-ui, sans-serif" font-size="{3}" fill="#222">)"
      "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{4}</svg>\n",
      width, height, escape_html(titles), font_size, body);
}

}  // namespace gradfit
