#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "gradfit/minimize.hpp"
#include "gradfit/model.hpp"

/// Plots as plain data, which `to_svg` renders as SVG and the Python package with Matplotlib.
namespace gradfit {

/// The label, range and scale of one axis.
struct Axis {
  std::string label;
  double low = 0;                       ///< The start of the range, in data units.
  double high = 1;                      ///< The end of the range, in data units.
  bool is_logarithmic = false;          ///< If set, `low` must be > 0.
  bool is_whole = false;                ///< Whether ticks are only at integers.
  bool is_date = false;                 ///< Whether the values are days since 1970-01-01.
  std::vector<std::string> names = {};  ///< If not empty, the tick labels at 0, 1, …
};

/// A sequence of points (`x[k]`, `y[k]`) in data units, and how to draw it.
struct Series {
  enum class Kind {
    line,     ///< A solid line.
    guide,    ///< A dashed reference line.
    contour,  ///< A thin line in the background.
    region,   ///< A translucent filled polygon.
    points,   ///< A marker at each point.
    bars,     ///< A horizontal bar from x = 0 to each point.
    path,     ///< A line with a point for each of `Plot::steps`, or fewer if it ends sooner.
    band,     ///< A filled polygon: a lower bound by ascending x, then an upper bound in reverse.
    rug,      ///< A short vertical mark that starts at each point.
  };

  Kind kind = Kind::line;
  std::string label;           ///< The legend entry, or empty for none.
  std::string colour;          ///< As `#rrggbb`.
  std::vector<double> x = {};  ///< NaN starts a new line segment.
  std::vector<double> y = {};

  /// The marker of `points`, modulo 3: 0 is a circle, 1 a triangle and 2 a square.
  std::size_t shape = 0;
};

/// A two-dimensional plot. Its texts are not escaped.
struct Plot {
  /// Identifies the plot: `loss`, `path`, `fit`, `boundary`, `effects`, `predicted`, `residuals`,
  /// `roc`, `calibration`, `validation`, `shrinkage` or `term`. Only `term` can occur repeatedly.
  std::string name;
  std::string title;
  std::string caption;  ///< Explanatory text, which `to_svg` does not draw.
  Axis x = {};
  Axis y = {};
  std::vector<Series> series = {};      ///< In drawing order.
  std::vector<std::string> steps = {};  ///< A label for each point of the `path` series.
  /// For `term`, the names of its columns, of which the first is along its axis, then of its terms.
  std::vector<std::string> keys = {};
  std::string band_note =
      {};  ///< The sentence of `caption` that explains a missing band, or empty.
};

/// Returns the plots that apply to `model`, possibly none. All but `loss` and `validation` require
/// `Model::survey`, and `path` also requires `Report::path`. `Options::plots` provides both. The
/// `term` plots come last, and require a table: `fit_table` or `survey_table`.
std::vector<Plot> plots_of(const Model& model);
/// Returns the plots `loss` and, where possible, `path` for up to 30 runs of `minimum`, including
/// the best. Diverged runs are shown only if all diverged. `function` must be the function that was
/// minimized; it is evaluated on a grid, on the calling thread.
std::vector<Plot> plots_of(const Minimum& minimum, const ValueFunction& function);

/// Returns one SVG document with `plots` side by side, each 420 pixels wide. All text is escaped.
std::string to_svg(std::span<const Plot> plots);

/// Returns a self-contained HTML document with the summary of `model` and its `plots_of`. It also
/// accepts `FitFailure::last()`.
std::string report_page(const Model& model);

}  // namespace gradfit
