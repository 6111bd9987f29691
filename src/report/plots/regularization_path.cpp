// Plots along the regularization path that contains the penalty selected by cross-validation.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "report/plots/plot_builders.hpp"

namespace gradfit::report {
namespace {

using Candidate = CrossValidation::Candidate;

/// The candidates on the same path as the selected one, without those that a logarithmic axis
/// cannot show: a zero penalty or a non-finite loss.
struct SelectedPath {
  explicit SelectedPath(const CrossValidation& validation)
      : chosen(validation.candidates[validation.chosen]) {
    for (const Candidate& candidate : validation.candidates) {
      if (candidate.path == chosen.path) candidates.push_back(&candidate);
    }
    is_l1 = candidates.front()->penalty.l1 != candidates.back()->penalty.l1;
    std::erase_if(candidates, [&](const Candidate* candidate) {
      return !(get_penalty(*candidate) > 0) || !std::isfinite(candidate->loss + candidate->error);
    });
  }

  /// Returns the penalty that varies along the path.
  [[nodiscard]] double get_penalty(const Candidate& candidate) const {
    return is_l1 ? candidate.penalty.l1 : candidate.penalty.l2;
  }
  [[nodiscard]] Axis make_axis() const {
    return {.label = is_l1 ? "l1" : "l2", .is_logarithmic = true};
  }

  /// Returns `series` with the point (penalty, `get_value(candidate)`) appended for each candidate.
  template <class GetValue>
  [[nodiscard]] Series make_series(Series series, const GetValue& get_value) const {
    for (const Candidate* candidate : candidates)
      append_point(series, get_penalty(*candidate), get_value(*candidate));
    return series;
  }

  /// Autoscales `plot` and adds a vertical line at the selected penalty.
  void add_selection_marker(Plot& plot) const {
    autoscale_axes(plot);
    const double x = get_penalty(chosen);
    if (!(x > 0)) return;
    plot.series.push_back(
        {Kind::guide, "chosen", palette.back(), {x, x}, {plot.y.low, plot.y.high}});
  }

  const Candidate& chosen;
  std::vector<const Candidate*> candidates;
  bool is_l1 = false;
};

}  // namespace

std::optional<Plot> plot_cross_validation(const Model& model) {
  if (!model.cross_validation) return std::nullopt;
  const SelectedPath path(*model.cross_validation);
  if (path.candidates.size() < 2) return std::nullopt;
  Plot plot{"validation", "Cross-validation", "", path.make_axis(), {get_loss_label(model)}};
  plot.caption =
      fmt::format("The mean held-out loss over {} folds, with one standard error on each side.",
                  model.cross_validation->folds);
  plot.caption +=
      model.options.cv_rule == CvRule::one_standard_error
          ? " The chosen penalty is the strongest within one standard error of the minimum."
          : " The chosen penalty has the minimum.";
  for (const double sign : {-1.0, 1.0}) {
    plot.series.push_back(path.make_series(
        {Kind::contour, "", grey},
        [&](const Candidate& candidate) { return candidate.loss + sign * candidate.error; }));
  }
  const Series held_out{Kind::line, "held out", get_palette_colour(0)};
  plot.series.push_back(path.make_series(held_out, std::mem_fn(&Candidate::loss)));
  path.add_selection_marker(plot);
  return plot;
}

std::optional<Plot> plot_coefficient_path(const Model& model) {
  constexpr std::size_t max_line_count = 30;
  constexpr std::size_t max_labelled_count = palette.size() - 1;
  if (!model.cross_validation || !model.survey) return std::nullopt;
  const SelectedPath path(*model.cross_validation);
  if (path.candidates.size() < 2 || path.chosen.equations.empty()) return std::nullopt;
  const std::size_t feature_count = model.features.size();
  const auto compute_effect = [&](const Candidate& candidate, std::size_t term) {
    return candidate.equations[term / feature_count].coefficients[term % feature_count] *
           model.survey->columns[term % feature_count].standard_deviation;
  };
  std::vector terms(std::from_range,
                    std::views::iota(0UZ, feature_count * path.chosen.equations.size()));
  std::vector<bool> is_hidden(feature_count);
  for (const Term& term : model.design.terms) {
    if (term.is_absorbed || has_basis_functions(model, term))
      std::fill_n(is_hidden.begin() + static_cast<std::ptrdiff_t>(term.first_feature),
                  term.feature_count, true);
  }
  const bool has_hidden =
      std::erase_if(terms, [&](std::size_t term) { return is_hidden[term % feature_count]; }) > 0;
  if (terms.empty()) return std::nullopt;
  const std::size_t line_count = std::min(max_line_count, terms.size());
  const auto get_magnitudes = [&](std::size_t term) {
    return std::pair(std::abs(compute_effect(path.chosen, term)),
                     std::abs(compute_effect(*path.candidates.back(), term)));
  };
  std::ranges::partial_sort(terms, terms.begin() + static_cast<std::ptrdiff_t>(line_count),
                            std::greater(), get_magnitudes);

  Plot plot{"shrinkage", "The coefficients along the path", "", path.make_axis(), {"effect"}};
  plot.caption =
      "Each coefficient times its feature's standard deviation, fitted on all the training rows.";
  if (has_hidden) plot.caption += " Polynomials, splines and absorbed effects are not shown.";
  if (line_count < terms.size())
    plot.caption += fmt::format(" These are the largest {} of {}.", line_count, terms.size());
  for (std::size_t k = 0; k < line_count; ++k) {
    std::string name = model.features[terms[k] % feature_count];
    if (!model.class_equations.empty()) name += " for " + model.labels[terms[k] / feature_count];
    plot.series.push_back(path.make_series(
        k < max_labelled_count ? Series{Kind::line, name, get_palette_colour(k)}
                               : Series{Kind::contour, "", grey},
        [&](const Candidate& candidate) { return compute_effect(candidate, terms[k]); }));
  }
  path.add_selection_marker(plot);
  return plot;
}

}  // namespace gradfit::report
