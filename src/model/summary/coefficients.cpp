
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <vector>

#include "core/diagnostic.hpp"
#include "core/text.hpp"
#include "design/categories.hpp"
#include "loss/loss.hpp"
#include "model/summary/sections.hpp"
#include "model/summary/terms.hpp"

namespace gradfit::model {
namespace {

/// A text table of coefficients, with one column per equation.
class CoefficientTable {
 public:
  CoefficientTable(const Model& model, std::span<const Equation> equations, Line header)
      : model_(model),
        equations_(equations),
        lines_{std::move(header)},
        is_unlisted_(find_unlisted_features(model)) {
    // Without an intercept, no term can absorb the effect of a reference level.
    if (model.options.intercept == false) return;
    references_ = design::find_reference_levels(model);
    if (!is_intercept_listed(model)) return;
    add_line("(intercept)", [&](const Equation& equation) {
      double intercept = equation.intercept;
      design::for_each_category(model.design, [&](const Term& term, LevelRange /*levels*/) {
        intercept += get_reference_effect(equation, term);
      });
      return format_number(intercept);
    });
  }

  /// Adds all numeric features in order, or the `max_count` largest in magnitude if there are more.
  void add_numeric_features(std::size_t max_count) {
    std::vector<std::size_t> features = design::list_numeric_features(model_);
    std::erase_if(features, [&](std::size_t j) { return is_unlisted_[j]; });
    if (features.size() > max_count) {
      std::vector<double> magnitudes(model_.features.size());
      for (const Equation& equation : equations_) {
        for (const std::size_t j : features)
          magnitudes[j] = std::max(magnitudes[j], std::abs(equation.coefficients[j]));
      }
      std::ranges::partial_sort(features, features.begin() + static_cast<std::ptrdiff_t>(max_count),
                                std::greater(), [&](std::size_t j) { return magnitudes[j]; });
      omitted_numeric_count = features.size() - max_count;
      features.resize(max_count);
    }
    for (const std::size_t j : features) {
      add_line(model_.features[j],
               [&](const Equation& equation) { return format_number(equation.coefficients[j]); });
    }
  }

  /// Adds a line per level of each small category, and one line with the range of effects for each
  /// large one.
  void add_categories(std::size_t max_count) {
    const std::size_t first_line = lines_.size();
    design::for_each_category(model_.design, [&](const Term& term, LevelRange levels) {
      if (term.is_absorbed) return;
      const std::size_t line_count = lines_.size() - first_line;
      // One category may use a third of `max_count`, leaving lines for others; all may use twice
      // `max_count`, so that most tables fit.
      if (count_levels(levels) <= max_count / 3 && line_count / 2 < max_count)
        return add_levels(term, levels);
      has_omitted_levels = true;
      if (line_count / 3 < max_count) add_level_range(term, levels);
    });
  }

  [[nodiscard]] std::string format() const { return format_table(lines_); }

  std::size_t omitted_numeric_count = 0;
  bool has_omitted_levels = false;

 private:
  static std::string format_number(double value) { return fmt::format("{:.9g}", value); }

  template <class Format>
  void add_line(std::string_view name, const Format& format_cell) {
    Line& line = lines_.emplace_back(1, "  " + make_printable(name));
    for (const Equation& equation : equations_) line.push_back(format_cell(equation));
  }

  [[nodiscard]] std::optional<std::size_t> find_reference(const Term& term) const {
    if (references_.empty()) return {};
    return design::find_reference_feature(model_, term, references_);
  }

  [[nodiscard]] double get_reference_effect(const Equation& equation, const Term& term) const {
    const std::optional<std::size_t> reference = find_reference(term);
    return reference ? equation.coefficients[*reference] : 0;
  }

  [[nodiscard]] std::size_t count_levels(LevelRange levels) const {
    return std::ranges::count(
        is_unlisted_ | std::views::drop(levels.first) | std::views::take(levels.count), false);
  }

  void add_levels(const Term& term, LevelRange levels) {
    for (std::size_t k = 0; k < levels.count; ++k) {
      if (is_unlisted_[levels.first + k]) continue;
      add_line(model_.features[levels.first + k], [&](const Equation& equation) -> std::string {
        if (levels.first + k == find_reference(term)) return "reference";
        return format_number(equation.coefficients[levels.first + k] -
                             get_reference_effect(equation, term));
      });
    }
  }

  /// Adds one line with the minimum and maximum effect of the categorical `term`.
  void add_level_range(const Term& term, LevelRange levels) {
    std::string name =
        fmt::format("{}: {}", term.name, format_count(count_levels(levels), "level"));
    if (!references_.empty() && term.factors.size() == 1) {
      const auto names =
          design::get_level_names(model_.design.factors[term.factors[0]], model_.columns);
      const std::size_t level = references_[term.factors[0]];
      name += " relative to " + (level < names.size() ? quote(names[level]) : "(missing)");
    }
    add_line(name, [&](const Equation& equation) {
      const auto [low, high] =
          std::ranges::minmax(std::span(equation.coefficients).subspan(levels.first, levels.count));
      const double reference = get_reference_effect(equation, term);
      return fmt::format("{:.4g} to {:.4g}", low - reference, high - reference);
    });
  }

  const Model& model_;
  std::span<const Equation> equations_;
  std::vector<Line> lines_;
  std::vector<bool> is_unlisted_;  ///< By feature.
  /// The reference level per factor. Empty without an intercept.
  std::vector<std::size_t> references_;
};

std::string get_column_title(const Model& model, std::size_t equation_index) {
  if (!model.class_equations.empty()) return make_printable(model.labels.at(equation_index));
  if (loss::get_link(get_loss_spec(model.options)) == loss::Link::logit) return "log-odds per unit";
  return loss::get_traits(model.options).has_log_link ? "log rate ratio per unit" : "per unit";
}

}  // namespace

std::string format_coefficients(const Model& model, std::size_t max_count) {
  constexpr std::size_t max_column_count = 5;  // The number of classes that fit a terminal's width.
  constexpr std::size_t min_count = 5;
  constexpr std::size_t statistics_factor = 10;  // Explicitly requested, so show more of them.
  const std::string hint = to_string(make_diagnostic("`gradfit show` and @json list all.\n"));
  const std::size_t feature_count = std::ranges::count(find_unlisted_features(model), false);
  const std::size_t estimate_count = std::min(max_count, feature_count) * statistics_factor;
  if (const std::vector<Line> lines = make_estimate_lines(model, estimate_count); !lines.empty()) {
    if (estimate_count >= feature_count) return format_table(lines);
    return format_table(lines) +
           fmt::format("  These are the first {} of {}; {}", estimate_count, feature_count, hint);
  }

  const std::span<const Equation> equations = model.equations();
  const std::size_t table_count = (equations.size() + max_column_count - 1) / max_column_count;
  const std::size_t count = std::max(std::min(max_count, min_count), max_count / table_count);
  std::string text;
  std::string footer;
  for (std::size_t first = 0; first < equations.size(); first += max_column_count) {
    const auto table_equations = equations.subspan(first) | std::views::take(max_column_count);
    Line header{"Coefficients"};
    for (std::size_t k = first; k < first + table_equations.size(); ++k)
      header.push_back(get_column_title(model, k));
    CoefficientTable table(model, table_equations, std::move(header));
    table.add_numeric_features(count);
    table.add_categories(count);
    text += table.format();
    if (table.omitted_numeric_count > 0) {
      footer = fmt::format("  These are the largest {} of {}; {}", count,
                           count + table.omitted_numeric_count, hint);
    } else if (table.has_omitted_levels) {
      footer = fmt::format("  Not every level is shown; {}", hint);
    }
  }
  return text + footer;
}

}  // namespace gradfit::model
