#include "fit/inference.hpp"

#include <algorithm>
#include <memory>
#include <ranges>
#include <set>
#include <utility>

#include "core/diagnostic.hpp"
#include "core/text.hpp"
#include "design/categories.hpp"
#include "design/smooth_terms.hpp"
#include "fit/fixed_effects.hpp"
#include "model/shrinkage.hpp"
#include "solver/inference/inference.hpp"
#include "solver/inference/separation_limit.hpp"

namespace gradfit::model {
namespace {

/// Returns why classical standard errors are invalid for this fit, or `std::nullopt` if they are
/// valid.
std::optional<Diagnostic> check_inference_assumptions(const Model& model,
                                                      const solver::Problem& problem) {
  const Options& options = model.options;
  if (options.l1 > 0 || options.l2 > 0)
    return make_diagnostic("the penalty biases every coefficient; drop {}",
                           options.l1 > 0 ? make_diagnostic("@l1") : make_diagnostic("@l2"));
  if (options.class_weight == ClassWeight::balanced)
    return make_diagnostic(
        "balanced class weights change the observed class frequencies; drop @class_weight");
  if (problem.train.get_shape().output_count != model.equations().size())
    return make_diagnostic("a class has no row of positive weight; delete its rows");
  std::vector<std::size_t> active_bound_features;
  for (std::size_t j = 0; j < problem.bounds.size(); ++j) {
    const double coefficient = model.coefficients[j];
    const bool is_at_bound =
        coefficient == problem.bounds[j].low || coefficient == problem.bounds[j].high;
    if (is_at_bound && problem.columns[j].max_abs_deviation > 0) active_bound_features.push_back(j);
  }
  if (active_bound_features.empty()) return {};
  return make_diagnostic(
      "a bound is active on the coefficient of {}, which biases the others; drop it, or exclude "
      "the column with @ignore",
      quote_list(model.features, active_bound_features));
}

/// Subtracts the first class's equation from each softmax equation.
void use_first_class_as_reference(Model& model) {
  if (model.class_equations.empty()) return;
  const Equation first = model.class_equations.front();
  for (Equation& equation : model.class_equations) {
    for (std::size_t j = 0; j < first.coefficients.size(); ++j)
      equation.coefficients[j] -= first.coefficients[j];
    equation.intercept -= first.intercept;
    // The rounding error of each difference exceeds the intercept's low-order part.
    equation.intercept_remainder.reset();
  }
}

void add_withheld(Statistics& statistics, const Diagnostic& reason) {
  set_withheld(
      statistics,
      join_notes(get_diagnostic(statistics.withheld, statistics.structured_withheld), reason));
}

/// Records that the statistics of the collinear `features` are omitted.
void explain_collinearity(std::vector<std::size_t> features, Model& model) {
  remove_absorbed_features(model.design, features);
  if (features.empty()) return;
  add_withheld(
      model.statistics.value(),
      make_diagnostic("those of {}, because these are collinear and their effects are not "
                      "identified; {}",
                      quote_list(model.features, features),
                      model.options.formula ? "remove one from the formula"
                                            : make_diagnostic("exclude one with @ignore")));
}

/// Moves the statistics of `inference` to `model`, and records which categories have none.
void store_statistics(solver::Inference& inference, Model& model) {
  model.statistics = std::move(inference.statistics);
  std::vector<std::string> names;
  design::for_each_category(model.design, [&](const Term& term, LevelRange levels) {
    if (std::ranges::contains(inference.unlisted_categories, levels) && !term.is_absorbed)
      names.push_back(term.name);
  });
  if (names.empty() || model.statistics->estimates.empty()) return;
  add_withheld(*model.statistics,
               make_diagnostic("those of the levels of {}, because they are too many; the other "
                               "terms' account for them",
                               quote_list(names)));
}

/// Computes statistics with the roughness penalties as priors, as mgcv does. A single coefficient
/// of a smooth term has no interpretation, so it gets no estimate.
solver::Inference compute_smooth_inference(const Model& model, solver::Problem problem) {
  std::vector columns(std::from_range, problem.columns);
  Options options = model.options;
  apply_shrinkage(model, columns, options);
  // The negligible penalty of the other features would hide their collinearity.
  const std::vector<bool> is_nonlinear = design::mark_nonlinear_features(model);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (!is_nonlinear[j]) columns[j].l2_factor = 0;
  }
  problem.columns = columns;
  solver::Inference inference =
      solver::compute_inference(problem.with_penalty({.l2 = 1}), model.options,
                                {model.equations().begin(), model.equations().end()});
  const auto is_in_smooth_term = [&](std::size_t j) {
    return design::is_smooth(model.design, design::find_term(model.design, j));
  };
  std::erase_if(inference.statistics.estimates, [&](const Estimate& estimate) {
    return estimate.feature && is_in_smooth_term(*estimate.feature);
  });
  std::erase_if(inference.collinear_features, is_in_smooth_term);
  return inference;
}

/// Sets `model.statistics`, or the reason why they are omitted. Returns the collinear features.
std::vector<std::size_t> try_infer_statistics(Model& model, const solver::Problem& problem) {
  if (const auto reason = check_inference_assumptions(model, problem)) {
    set_withheld(model.statistics.emplace(), make_diagnostic("all, because {}", *reason));
    return {};
  }
  use_first_class_as_reference(model);
  solver::Inference inference =
      design::has_smooth_terms(model.design)
          ? compute_smooth_inference(model, problem)
          : solver::compute_inference(problem, model.options,
                                      {model.equations().begin(), model.equations().end()});
  store_statistics(inference, model);
  return std::move(inference.collinear_features);
}

/// Computes softmax statistics at the solver's last iterate, and returns whether it is close enough
/// to the limit. Separation only excludes some classes for a row, so no row can be dropped, but the
/// probabilities of those classes are already negligible.
bool infer_softmax_limit(Model& model, const solver::Problem& problem,
                         const solver::SeparatedRows& separation) {
  constexpr double max_gap = 1e-8;  // Under complete separation, the solver stops long before this.
  use_first_class_as_reference(model);
  solver::Inference inference =
      solver::compute_inference(problem, model.options, model.class_equations, true);
  const std::vector<Estimate>& estimates = inference.statistics.estimates;
  if (!(inference.gap <= max_gap) || std::ranges::none_of(estimates, [](const Estimate& estimate) {
        return estimate.feature.has_value();
      }))
    return false;
  inference.statistics.separated_rows = separation.row_count;
  model.report.status = Status::converged;
  model.report.message.clear();
  model.report.gap = inference.gap;
  model.report.collinear_features = std::move(inference.collinear_features);
  model.statistics = std::move(inference.statistics);
  return true;
}

/// Fits the rows that `separation` does not separate, recursively if they are separable too.
/// Returns whether the fit converges. `remaining_means` gets the features' means over its rows.
bool fit_remaining_rows(Model& model, const solver::Problem& problem,
                        const solver::SeparatedRows& separation, DataSource& rows,
                        Selection selection, std::vector<double>& remaining_means) {
  constexpr std::size_t max_separator_count = 20;  // The first one nearly always covers all rows.
  if (separation.row_count == problem.train.get_shape().row_count ||
      selection.separating_directions.size() == max_separator_count)
    return false;
  selection.separating_directions.push_back(separation.separator);
  const std::unique_ptr<Dataset> remaining =
      rows.make_dataset(selection, 1, false, problem.train.get_thread_pool());
  const ColumnSummary& target = remaining->get_target_summary();
  if (target.max_abs_deviation == 0 && (model.is_classifier() || target.approximate_median == 0))
    return false;
  std::vector<ColumnSummary> columns = remaining->summarize_features();
  remaining_means.assign_range(columns | std::views::transform(&ColumnSummary::mean));
  for (std::size_t j = 0; j < columns.size(); ++j) {
    if (problem.columns[j].density == 0) columns[j] = problem.columns[j];  // An omitted level.
  }
  design::mark_indicators(model.design, columns);
  const solver::Problem remaining_problem{*remaining, nullptr, columns, problem.spec};
  solver::OptimumSettings settings = solver::make_default_solver_settings(model.options);
  settings.records_path = false;
  solver::Solution solution = solver::find_optimum(remaining_problem, settings);

  Report& report = model.report;
  report.iterations += solution.report.iterations;
  report.passes += solution.report.passes;
  if (solution.separation) {
    if (!fit_remaining_rows(model, remaining_problem, *solution.separation, rows, selection,
                            remaining_means))
      return false;
  } else {
    if (solution.report.status != Status::converged) return false;
    report.status = Status::converged;
    report.message.clear();
    report.gap = solution.report.gap;

    model.set_equations(std::move(solution.equations));
    report.collinear_features = try_infer_statistics(model, remaining_problem);
  }

  Statistics& statistics = model.statistics.value();
  std::vector<InfiniteTerm> terms = solver::list_infinite_terms(separation.separator);
  // A feature that the remaining rows identify is nonzero in the direction only by numerical error.
  std::erase_if(terms, [&](const InfiniteTerm& term) {
    return term.feature &&
           std::ranges::contains(statistics.estimates, term.feature, &Estimate::feature);
  });
  report.objective = solver::move_to_limit(problem, separation.separator, terms, model);
  statistics.separated_rows += separation.row_count;
  for (const InfiniteTerm& term : terms) {
    const auto has_same_feature = [&](const auto& other) { return other.feature == term.feature; };
    std::erase_if(statistics.estimates, has_same_feature);
    std::erase_if(statistics.infinite_terms, has_same_feature);
    statistics.infinite_terms.push_back(term);
    if (term.feature) std::erase(report.collinear_features, *term.feature);
  }
  return true;
}

}  // namespace

void add_statistics(Model& model, const solver::Problem& problem) {
  explain_collinearity(try_infer_statistics(model, problem), model);
}

std::vector<double> add_limit_statistics(Model& model, const solver::Problem& problem,
                                         const solver::SeparatedRows& separation, DataSource& rows,
                                         Selection selection) {
  // Absorbed terms are unpenalized, so they can be infinite under any penalty.
  const bool needs_inference = !design::has_absorbed_terms(model.design) ||
                               !model.class_equations.empty() || !problem.bounds.empty();
  if (needs_inference && check_inference_assumptions(model, problem)) return {};
  Model limit_model = model;
  std::vector<double> remaining_means;
  const bool has_limit = model.class_equations.empty()
                             ? fit_remaining_rows(limit_model, problem, separation, rows,
                                                  std::move(selection), remaining_means)
                             : infer_softmax_limit(limit_model, problem, separation);
  if (!has_limit) return {};
  omit_absorbed_results(limit_model);
  if (model.options.stats != true) {
    Statistics& statistics = limit_model.statistics.value();
    if (!statistics.infinite_terms.empty()) return {};
    statistics.separated_rows = std::exchange(statistics, {}).separated_rows;
  }
  model = std::move(limit_model);
  std::vector<InfiniteTerm>& terms = model.statistics.value().infinite_terms;
  std::ranges::sort(
      terms, {}, [](const InfiniteTerm& term) { return std::pair(term.equation, term.feature); });
  std::set<std::size_t> features;
  for (const InfiniteTerm& term : terms) {
    if (term.feature) features.insert(*term.feature);
  }
  model.report.separating_features.assign_range(features);
  explain_collinearity(model.report.collinear_features, model);
  return remaining_means;
}

}  // namespace gradfit::model
