#include "report/plots/plot_builders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "loss/loss.hpp"
#include "model/summary/terms.hpp"
#include "options/options.hpp"

namespace gradfit::report {
namespace {

/// Sets the range of `axis` to cover the finite `values` of all series, with padding.
void autoscale_axis(Axis& axis, std::span<const Series> all_series,
                    std::vector<double> Series::* values) {
  constexpr double padding_fraction = 0.05;
  double low = INFINITY;
  double high = -low;
  for (const Series& series : all_series) {
    for (const double value : series.*values) {
      if (!std::isfinite(value)) continue;
      low = std::min(low, axis.is_logarithmic ? std::log10(value) : value);
      high = std::max(high, axis.is_logarithmic ? std::log10(value) : value);
    }
  }
  if (low > high) return;
  // Values that differ only by rounding error are treated as equal.
  const double magnitude = std::max(std::abs(low), std::abs(high));
  double padding = magnitude > 0 ? magnitude / 10 : 1;
  if (high - low > 1e-12 * magnitude) padding = padding_fraction * high - padding_fraction * low;
  axis.low = axis.is_logarithmic ? std::pow(10, low - padding) : low - padding;
  axis.high = axis.is_logarithmic ? std::pow(10, high + padding) : high + padding;
}

}  // namespace

void autoscale_axes(Plot& plot) {
  autoscale_axis(plot.x, plot.series, &Series::x);
  autoscale_axis(plot.y, plot.series, &Series::y);
}

void autoscale_loss_axes(Plot& plot) {
  // Beyond this ratio of largest to smallest loss, a linear axis hides the later changes.
  constexpr double max_linear_ratio = 20;
  // Beyond this step count, a linear axis hides the first steps.
  constexpr double max_linear_steps = 300;
  double low = INFINITY;
  double high = 0;
  for (const Series& series : plot.series) {
    plot.x.is_logarithmic |= !series.x.empty() && series.x.back() > max_linear_steps;
    for (const double value : series.y) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  plot.y.is_logarithmic = low > 1e-250 && high > max_linear_ratio * low && high < 1e250;
  plot.x.is_whole = true;

  for (Series& series : plot.series) {
    for (double& step : series.x) step += plot.x.is_logarithmic ? 1 : 0;
  }
  if (plot.x.is_logarithmic) plot.x.label += " + 1";
  autoscale_axes(plot);
}

std::vector<std::size_t> select_plotted_rows(const Survey::SampledRows& rows) {
  constexpr std::size_t max_point_count = 1000;
  const std::size_t sampled_count = rows.y.size() - rows.outlier_count;
  const std::size_t count = std::min(max_point_count, sampled_count);
  std::vector<std::size_t> indices(count);
  // The offset varies within each interval, because a fixed stride could miss one of two
  // alternating classes.
  for (std::size_t k = 0; k < count; ++k) {
    const std::size_t first = k * sampled_count / count;
    indices[k] = first + k % ((k + 1) * sampled_count / count - first);
  }
  for (std::size_t row = sampled_count; row < rows.y.size() && count < rows.population_size; ++row)
    indices.push_back(row);
  return indices;
}

std::string describe_row_sample(const Model& model, std::size_t plotted_count,
                                std::size_t population_size, bool has_outliers) {
  std::string weight_note = model.options.weight ? " The rows' weights are not shown." : "";
  if (plotted_count == population_size) return weight_note;
  return weight_note + fmt::format(" It shows {} of the {} rows{}.", plotted_count, population_size,
                                   has_outliers ? ", including those with the largest errors" : "");
}

std::string describe_plotted_rows(const Model& model, const Survey::SampledRows& rows) {
  return describe_row_sample(model, select_plotted_rows(rows).size(), rows.population_size,
                             rows.outlier_count > 0);
}

std::string get_target_label(const Model& model) {
  return model::get_response_name(model.options).value_or("target");
}

std::string get_loss_label(const Model& model) {
  const Loss kind = get_loss(model.options);
  if (loss::get_traits(model.options).has_log_link) return "half the mean deviance";
  if (kind == Loss::squared) return "mean squared error";
  return kind == Loss::logistic ? "log-loss" : "loss";
}

Axis make_column_axis(const std::string& name, ColumnKind kind) {
  if (kind == ColumnKind::date) return {.label = name, .is_date = true};
  if (kind == ColumnKind::time) return {name + " (hours)"};
  return {name.find_first_not_of("0123456789") == std::string::npos ? "column " + name : name};
}

Axis make_feature_axis(const Model& model, std::size_t feature_index) {
  const std::string& name = model.features[feature_index];
  const auto column = std::ranges::find(model.columns, name, &Column::name);
  return make_column_axis(name, column == model.columns.end() ? ColumnKind::number : column->kind);
}

bool has_basis_functions(const Model& model, const Term& term) {
  return std::ranges::any_of(term.factors, [&](std::size_t index) {
    return model.design.factors[index].basis.function_count > 1;
  });
}

}  // namespace gradfit::report
