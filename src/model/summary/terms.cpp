#include "model/summary/terms.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.hpp"
#include "design/terms.hpp"
#include "design/unseen_levels.hpp"
#include "formula/formula.hpp"

namespace gradfit::model {

std::optional<std::string> get_response_name(const Options& options) {
  if (!options.formula) return options.target;
  return formula::find_computed_response(formula::parse_syntax(*options.formula)).or_else([&] {
    return options.target;
  });
}

std::vector<bool> find_unlisted_features(const Model& model) {
  std::vector<bool> is_unlisted(model.features.size());
  for (const Term& term : model.design.terms) {
    if (term.is_absorbed || design::is_smooth(model.design, term))
      std::fill_n(is_unlisted.begin() + static_cast<std::ptrdiff_t>(term.first_feature),
                  term.feature_count, true);
  }
  for (const std::size_t j : design::list_unseen_features(model)) is_unlisted[j] = true;
  return is_unlisted;
}

bool is_intercept_listed(const Model& model) {
  return model.options.intercept != false && !design::has_absorbed_terms(model.design);
}

std::string describe_fixed_effects(const Model& model) {
  std::vector<std::string> descriptions;
  for (const Term& term : model.design.terms) {
    if (!term.is_absorbed) continue;
    std::vector<std::size_t> level_counts;
    for (const std::size_t index : term.factors) {
      const Factor& factor = model.design.factors[index];
      level_counts.push_back(factor.kind == FactorKind::category
                                 ? model.columns[factor.argument[0].column].feature_count()
                                 : factor.labels.size());
    }
    descriptions.push_back(
        fmt::format("{} with {} levels", quote(term.name), fmt::join(level_counts, " × ")));
  }
  std::string text = fmt::format("{}", fmt::join(descriptions, ", "));
  if (!text.empty() && model.statistics && model.statistics->separated_rows > 0 &&
      model.statistics->infinite_terms.empty())
    text += fmt::format("; they predict {} perfectly, which the other estimates exclude",
                        format_count(model.statistics->separated_rows, "row"));
  return text;
}

std::vector<Line> make_smooth_lines(const Model& model) {
  std::vector<Line> lines;
  for (const Term& term : model.design.terms) {
    if (!design::is_smooth(model.design, term)) continue;
    if (lines.empty()) lines.push_back({"Smooth terms", "functions", "effective"});
    double effective_count = 0;
    for (const Shrinkage& group : model.shrinkage)
      effective_count += group.column == term.name ? group.effective_parameters : 0;
    lines.push_back({"  " + make_printable(term.name), std::to_string(term.feature_count),
                     fmt::format("{:.1f}", effective_count)});
  }
  return lines;
}

}  // namespace gradfit::model
