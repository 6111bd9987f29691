#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "core/text.hpp"
#include "design/categories.hpp"
#include "model/summary/sections.hpp"
#include "model/summary/terms.hpp"

namespace gradfit::model {
namespace {

std::string format_p_value(double p) {
  constexpr double min_p_value = 1e-300;
  return p < min_p_value ? "<1e-300" : fmt::format("{:.3g}", p);
}

}  // namespace

std::vector<Line> make_estimate_lines(const Model& model, std::size_t max_count) {
  if (!model.statistics || model.statistics->estimates.empty()) return {};
  const Statistics& statistics = *model.statistics;
  const bool is_multiclass = !model.class_equations.empty();
  std::vector<Line> lines{
      {"Coefficients", "estimate", "std error", "robust", "95% from", "to", "p"}};
  using Term = std::pair<std::size_t, std::optional<std::size_t>>;
  std::map<Term, const Estimate*> estimates;
  for (const Estimate& estimate : statistics.estimates)
    estimates[{estimate.equation, estimate.feature}] = &estimate;
  std::map<Term, bool> infinite_signs;
  for (const InfiniteTerm& term : statistics.infinite_terms)
    infinite_signs[{term.equation, term.feature}] = term.is_positive;

  const auto add_term_line = [&](std::size_t k, std::optional<std::size_t> j) {
    const Equation& equation = model.equations()[k];
    Line& line = lines.emplace_back(
        Line{"  " + (j ? make_printable(model.features[*j]) : "(intercept)"),
             fmt::format("{:.9g}", j ? equation.coefficients[*j] : equation.intercept)});
    const auto is_listed_in = [&](const std::vector<std::size_t>& features) {
      return std::ranges::contains(features, j);
    };
    if (const auto infinite = infinite_signs.find({k, j}); infinite != infinite_signs.end()) {
      line.back() = infinite->second ? "+inf" : "-inf";
      line.emplace_back("infinite");
      return;
    }
    const auto found = estimates.find({k, j});
    if (found == estimates.end()) {
      line.emplace_back(is_listed_in(statistics.references)            ? "reference"
                        : is_listed_in(model.report.constant_features) ? "constant"
                                                                       : "omitted");
      return;
    }
    const Estimate& estimate = *found->second;
    for (const double value :
         {estimate.standard_error, estimate.robust_standard_error, estimate.low, estimate.high})
      line.push_back(fmt::format("{:.5g}", value));
    line.push_back(format_p_value(estimate.p_value));
  };
  std::vector<std::size_t> features = design::list_numeric_features(model);
  design::for_each_category(model.design, [&](const gradfit::Term& /*term*/, LevelRange levels) {
    features.append_range(std::views::iota(levels.first, levels.first + levels.count));
  });
  const std::vector<bool> is_unlisted = find_unlisted_features(model);
  std::erase_if(features, [&](std::size_t j) { return is_unlisted[j]; });
  features.resize(std::min(max_count, features.size()));
  for (std::size_t k = is_multiclass ? 1 : 0; k < model.equations().size(); ++k) {
    if (is_multiclass)
      lines.push_back(
          {fmt::format("{} relative to {}", quote(model.labels[k]), quote(model.labels[0]))});
    if (is_intercept_listed(model)) add_term_line(k, {});
    for (const std::size_t j : features) add_term_line(k, j);
  }
  for (Line& line : lines) line.resize(lines.front().size());
  return lines;
}

std::string describe_infinite_terms(const Model& model) {
  const Statistics& statistics = model.statistics.value();
  std::vector<std::string> names;
  for (const InfiniteTerm& term : statistics.infinite_terms) {
    std::string name = term.feature ? model.features[*term.feature] : "(intercept)";
    if (!std::ranges::contains(names, name)) names.push_back(std::move(name));
  }
  const std::string row_count_text = format_count(statistics.separated_rows, "row");
  return fmt::format(
      "no finite estimate exists for {}, because {}", quote_list(names),
      model.class_equations.empty()
          ? "of " + row_count_text + " with perfect prediction, which the other estimates exclude"
          : "some class is excluded in " + row_count_text);
}

std::vector<Line> make_likelihood_lines(const Model& model) {
  if (!model.statistics || !model.statistics->degrees_of_freedom) return {};
  const Statistics& statistics = *model.statistics;
  std::vector<Line> lines{{"Statistics", ""}};
  const auto add_statistic = [&](const char* title, const std::optional<double>& value) {
    if (value) lines.push_back({title, fmt::format("{:.9g}", *value)});
  };
  add_statistic("  degrees of freedom", statistics.degrees_of_freedom);
  add_statistic("  dispersion", statistics.dispersion);
  add_statistic("  deviance", statistics.deviance);
  add_statistic("  log-likelihood", statistics.log_likelihood);
  add_statistic("  AIC", statistics.aic);
  return lines;
}

}  // namespace gradfit::model
