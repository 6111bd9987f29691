#include "fit/smooth_plan.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "design/categories.hpp"
#include "design/smooth_terms.hpp"
#include "fit/bounds.hpp"
#include "fit/default_shrinkage.hpp"
#include "loss/loss.hpp"
#include "options/options.hpp"

namespace gradfit::model {
namespace {

/// Throws `Error` if the options of `model` do not allow estimating the smoothness of `term`.
void check_smooth_term(const Model& model, const Term& term, std::span<const Interval> bounds) {
  const Options& options = model.options;
  const auto reject = [&](const Diagnostic& conflict, const Diagnostic& fix) {
    fail(
        "the smoothness of {} cannot be estimated with {}; {}, or replace s() with an unpenalized "
        "spline such as cr(x, df=5)",
        quote(term.name), conflict, fix);
  };
  if (!loss::get_traits(options).is_smooth)
    reject(make_diagnostic("@loss({})", to_string(options.loss.value())), "choose another loss");
  if (is_first_order(options))
    reject(make_diagnostic("@solver({})", to_string(options.solver.value())), "drop that option");
  if (options.l1.value_or(0) != 0) reject(make_diagnostic("@l1"), "drop that option");
  if (!options.penalty_factor.empty())
    reject(make_diagnostic("@penalty_factor"), "drop that option");
  if (uses_cross_validation(options))
    reject("a cross-validated penalty", make_diagnostic("drop @l2 or give it a number"));
  if (!bounds.empty() && std::ranges::any_of(bounds.subspan(term.first_feature, term.feature_count),
                                             &Interval::is_bounded)) {
    reject("bounds on its coefficients",
           make_diagnostic("bound only other terms, by name as in @lower(age=0)"));
  }
}

}  // namespace

void plan_smooth_fit(bool shrinks_other_terms, FitPlan& plan) {
  // A prior standard deviation of 10 logits per standard deviation of a feature.
  constexpr double weak_precision = 0.01;
  Model& model = plan.model;
  const std::vector<Interval> bounds = parse_bounds(model);
  for (const Term& term : model.design.terms) {
    if (design::is_smooth(model.design, term)) check_smooth_term(model, term, bounds);
  }
  plan_penalty_groups(shrinks_other_terms, plan);
  SmoothPenalties& smooth = plan.penalty_groups.smooth.value();
  if (model.is_classifier())
    smooth.base_precision = std::exchange(plan.has_default_l2, false) ? 1 : weak_precision;
  // The penalty identifies the nonlinear features, so the fit does not depend on a reference level.
  plan.omitted_levels = design::choose_omitted_levels(model, bounds, {});
  std::erase_if(plan.omitted_levels, [&](std::size_t j) { return smooth.is_nonlinear[j]; });
}

}  // namespace gradfit::model
