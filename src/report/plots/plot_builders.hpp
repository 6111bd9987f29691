#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/contour_grid.hpp"
#include "gradfit/plot.hpp"
#include "model/plot_data/plot_data.hpp"

/// The builders of each plot of a model, and their shared helpers. A builder returns `std::nullopt`
/// if its plot does not apply to the model.
namespace gradfit::report {

/// The Okabe–Ito palette, which is distinguishable under each common colour blindness. Yellow is
/// omitted for its low contrast on white.
constexpr std::array<const char*, 7> palette{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                             "#e69f00", "#56b4e9", "#000000"};
constexpr const char* grey = "#767676";

inline const char* get_palette_colour(std::size_t index) { return palette[index % palette.size()]; }

using Kind = Series::Kind;

inline void append_point(Series& series, double x, double y) {
  series.x.push_back(x);
  series.y.push_back(y);
}
inline void append_points(Series& series, std::span<const Point2d> points) {
  for (const Point2d point : points) append_point(series, point.x, point.y);
}

/// Sets both axis ranges to cover every series, with padding.
void autoscale_axes(Plot& plot);
/// As `autoscale_axes`, but makes an axis logarithmic if its range is wide. A logarithmic x axis
/// shows step + 1.
void autoscale_loss_axes(Plot& plot);

/// Returns the indices of up to 1,000 evenly spaced rows, plus the extreme rows. The limit bounds
/// overplotting and the page size.
std::vector<std::size_t> select_plotted_rows(const Survey::SampledRows& rows);
/// Returns caption sentences that say whether a scatter plot omits rows and whether the rows have
/// weights, or an empty string.
std::string describe_row_sample(const Model& model, std::size_t plotted_count,
                                std::size_t population_size, bool has_outliers);
/// Returns `describe_row_sample` for `select_plotted_rows`.
std::string describe_plotted_rows(const Model& model, const Survey::SampledRows& rows);
/// Returns the name of the target, or the response of the formula if that is computed.
std::string get_target_label(const Model& model);
std::string get_loss_label(const Model& model);
/// Returns an axis for the values of the column `name`, without a range.
Axis make_column_axis(const std::string& name, ColumnKind kind);
/// Returns an axis labelled for `model.features[feature_index]`, without a range.
Axis make_feature_axis(const Model& model, std::size_t feature_index);
/// Returns whether `term` has a polynomial or spline basis, whose functions have no meaning alone.
bool has_basis_functions(const Model& model, const Term& term);

/// Returns the contour lines of `grid`, followed by a `path` series for each of its paths.
Plot plot_contours(const ContourGrid& grid);

/// The training loss, and any held-out loss, at each step.
std::optional<Plot> plot_loss(const Model& model);
/// The optimization path on the contours of the objective. This builder and those below, up to
/// `plot_calibration`, require `model.survey`.
std::optional<Plot> plot_path(const Model& model);
/// The rows and the fitted curve, for a model with one plotted feature or one numeric variable.
std::optional<Plot> plot_fit(const Model& model);
/// The rows and the decision regions, for a classifier with two plotted features.
std::optional<Plot> plot_boundary(const Model& model);
/// The largest standardized coefficients, as bars, unless the model has a basis or an interaction.
std::optional<Plot> plot_effects(const Model& model);
/// Targets against predictions, for regression.
std::optional<Plot> plot_predicted(const Model& model);
/// Residuals against predictions, for regression.
std::optional<Plot> plot_residuals(const Model& model);
/// The ROC curve of each plotted class, for a classifier.
std::optional<Plot> plot_roc(const Model& model);
/// The reliability diagram of each plotted class, for the logistic loss.
std::optional<Plot> plot_calibration(const Model& model);
/// The cross-validation loss against the penalty.
std::optional<Plot> plot_cross_validation(const Model& model);
/// The standardized coefficients against the penalty.
std::optional<Plot> plot_coefficient_path(const Model& model);
/// The effects of the terms, with their confidence bands. Requires `model.survey`.
std::vector<Plot> plot_terms(const Model& model);

}  // namespace gradfit::report
