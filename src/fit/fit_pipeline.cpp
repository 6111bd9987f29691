#include "fit/fit_pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>

#include "backend/cpu/cpu_backend.hpp"
#include "core/fail.hpp"
#include "core/memory_budget.hpp"
#include "data/condensed_columns.hpp"
#include "data/metric_evaluation.hpp"
#include "design/categories.hpp"
#include "design/unseen_levels.hpp"
#include "fit/bounds.hpp"
#include "fit/default_shrinkage.hpp"
#include "fit/device.hpp"
#include "fit/effect_bands.hpp"
#include "fit/fixed_effects.hpp"
#include "fit/folds.hpp"
#include "fit/inference.hpp"
#include "fit/penalty_factors.hpp"
#include "gradfit/fit.hpp"
#include "loss/loss.hpp"
#include "model/classes.hpp"
#include "model/metrics.hpp"
#include "model/plot_data/plot_data.hpp"
#include "model/predict.hpp"
#include "options/options.hpp"
#include "reduction/resident_dataset.hpp"
#include "solver/shrinkage/shrunk_fit.hpp"
#include "solver/wide/nonlinear_cg.hpp"

namespace gradfit::model {
namespace {

/// Throws `Error` unless the sizes in `checkpoint` match `feature_count` and `output_count`.
void check_checkpoint(const Checkpoint& checkpoint, std::size_t feature_count,
                      std::size_t output_count) {
  const std::size_t summary_count = checkpoint.weight > 0 ? feature_count + 1 : 0;
  if (checkpoint.steps < 0 ||
      (!checkpoint.last.empty() && checkpoint.last.size() != (feature_count + 1) * output_count) ||
      checkpoint.mean.size() != summary_count || checkpoint.deviation.size() != summary_count ||
      checkpoint.low.size() != summary_count || checkpoint.high.size() != summary_count) {
    fail("the checkpoint does not match a model with {} features; resume with the same columns",
         feature_count);
  }
}

/// Throws `Error` unless `start` is empty or has one finite value per parameter.
void check_start(const std::vector<double>& start, std::size_t feature_count,
                 std::size_t output_count) {
  if (!start.empty() &&
      (start.size() != (feature_count + 1) * output_count ||
       !std::ranges::all_of(start, [](double value) { return std::isfinite(value); }))) {
    fail("the start needs {} finite numbers: the intercept, then the coefficients{}",
         (feature_count + 1) * output_count, output_count > 1 ? ", for each class in turn" : "");
  }
}

/// Throws `Error` if the softmax parameters exceed the memory budget. A single output needs less
/// memory than the input rows, but softmax can need thousands of times more.
void check_memory(std::size_t feature_count, std::size_t class_count, const Options& options) {
  // The solver's vectors, each chunk's gradient and the model's own copies.
  constexpr double bytes_per_parameter = 20 * sizeof(double);
  constexpr double negligible_bytes = 64e6;  // Allowed beyond any budget, like the executable.
  constexpr double megabyte = 1e6;
  const double bytes = bytes_per_parameter * static_cast<double>(feature_count + 1) *
                       static_cast<double>(class_count);
  if (class_count == 1 || bytes <= negligible_bytes) return;
  const auto budget = static_cast<double>(MemoryBudget(options).get_bytes());
  if (bytes <= budget) return;
  fail(
      "{} classes × {} features need about {:.0f} MB, but the memory budget is {:.0f} MB; raise "
      "@memory, or use fewer classes or columns",
      class_count, feature_count, bytes / megabyte, budget / megabyte);
}

/// Calls `transform` on the final equations, and on those of the path and of cross-validation.
void transform_equations(solver::Solution& solution,
                         const std::function<void(std::vector<Equation>&)>& transform) {
  transform(solution.equations);
  for (Waypoint& point : solution.report.path) transform(point.equations);
  if (!solution.cross_validation) return;
  for (CrossValidation::Candidate& candidate : solution.cross_validation->candidates) {
    transform(candidate.equations);
    for (CrossValidation::Trial& trial : candidate.trials) transform(trial.equations);
  }
}

/// Solves with an estimated L2 strength per group. If `find_levels_for_intercept` returns levels,
/// fits an intercept and adds it to their coefficients.
solver::ShrunkSolution solve_with_group_penalties(solver::Problem problem,
                                                  const PenaltyGroups& groups, const Model& model,
                                                  const Monitor& monitor) {
  const std::optional<LevelRange> levels = find_levels_for_intercept(model);
  problem.spec.has_intercept |= levels.has_value();
  solver::ShrunkSolution shrunk =
      solver::solve_with_shrinkage(problem, groups, model.options, monitor);
  if (!levels) return shrunk;
  transform_equations(shrunk.solution, [&](std::vector<Equation>& equations) {
    Equation& equation = equations.front();
    for (double& effect : std::span(equation.coefficients).subspan(levels->first, levels->count))
      effect += equation.intercept;
    equation = {std::move(equation.coefficients)};
  });
  return shrunk;
}

/// Whether this is a single fit without start values, with the same L2 penalty on every column.
bool is_plain_ridge(const Options& options) {
  return options.solver == Solver::automatic && options.l2 > 0 && options.l1.value_or(0) == 0 &&
         options.standardize == false && !uses_cross_validation(options) && options.start.empty();
}

/// Solves on a copy of sparse `rows` with fewer columns, and maps the coefficients back.
solver::Solution solve_condensed(const solver::Problem& problem, Data rows, const Options& options,
                                 ThreadPool& thread_pool) {
  const CondensedColumns condensed(rows, problem.train.get_shape(), problem.columns);
  rows.x = condensed.get_matrix();
  ResidentDataset condensed_dataset(rows, get_cpu_backend(), thread_pool,
                                    problem.train.get_shape().output_count);
  const std::vector<ColumnSummary> columns = condensed_dataset.summarize_features();
  solver::Solution solution = solver::solve({condensed_dataset, nullptr, columns, problem.spec},
                                            options, thread_pool.get_monitor());
  transform_equations(solution, [&](std::vector<Equation>& equations) {
    for (Equation& equation : equations)
      equation.coefficients = condensed.expand_coefficients(equation.coefficients);
  });
  solution.report.passes += problem.train.get_pass_count() + 1;
  return solution;
}

/// Makes `options` describe the finished fit: stores what the solver chose, and removes the inputs
/// that it consumed.
void record_chosen_settings(const solver::Solution& solution, Options& options) {
  const solver::ChosenSettings& chosen = solution.chosen;
  if (chosen.tolerance) options.tol = chosen.tolerance;
  if (chosen.max_iterations) options.max_iter = chosen.max_iterations;
  if (chosen.epsilon) options.epsilon = chosen.epsilon;
  if (chosen.plateau_epoch_count) options.n_iter_no_change = chosen.plateau_epoch_count;
  if (chosen.sampling) options.sampling = chosen.sampling;
  if (chosen.batch_size) options.batch_size = chosen.batch_size;
  if (chosen.penalty) {
    if (chosen.penalty->l1 > 0 || options.l1) options.l1 = chosen.penalty->l1;
    options.l2 = chosen.penalty->l2;
    options.folds = static_cast<std::int64_t>(solution.cross_validation.value().folds);
    options.plan = {};
  }
  if (chosen.schedule) {
    const auto [kind, rate, t1, power] = *chosen.schedule;
    options.schedule = kind;
    options.learning_rate = rate;
    if (kind == Schedule::inverse_power) options.power = power;
    if (kind == Schedule::inverse_time) {
      options.t0 = std::exchange(options.learning_rate, {});
      options.t1 = t1;
    }
  }
  options.start.clear();
  options.resume.reset();
}

}  // namespace

void check_target_magnitude(const ColumnSummary& target, const Options& options) {
  constexpr double max_magnitude = 1e150;
  constexpr double min_magnitude = 1e-130;
  const double magnitude = target.max_abs_deviation + std::abs(target.approximate_median);
  if (magnitude == 0 && loss::get_traits(options).has_log_link) {
    fail(
        "{} is 0 on every training row, but the log link requires at least one nonzero target; add "
        "other rows",
        describe_target(options));
  }
  if (magnitude > max_magnitude || (magnitude > 0 && magnitude < min_magnitude)) {
    fail(
        "the target's magnitude, {:g}, is outside {:g} to {:g}, where its square can be computed; "
        "change its units",
        magnitude, min_magnitude, max_magnitude);
  }
}

FitPipeline::FitPipeline(FitPlan plan, DataSource& rows, ThreadPool& thread_pool)
    : model_(std::move(plan.model)), rows_(rows), thread_pool_(thread_pool) {
  const Options& options = model_.options;
  const std::size_t output_count = get_output_count(model_.labels.size());
  check_start(options.start, model_.features.size(), output_count);
  if (options.resume) check_checkpoint(*options.resume, model_.features.size(), output_count);
  check_memory(model_.features.size(), output_count, options);
  apply_penalty_factors(model_, plan.penalty_groups);
  penalty_factors_ = compute_effective_penalty_factors(model_);
  thread_pool_.report_progress({Progress::Stage::initializing});
  move_to_device(model_, rows_);
  solve_until_identified(plan);
  if (is_success(model_.report.status)) {
    exclude_infinite_levels(finite_means_, model_);
    design::fill_unseen_interactions(
        feature_means_, finite_means_.empty() ? feature_means_ : finite_means_, model_);
  }
  omitted_levels_ = std::move(plan.omitted_levels);
  omit_absorbed_results(model_);
  explain_separation();
}

void FitPipeline::solve_until_identified(FitPlan& plan) {
  constexpr int max_refit_count = 12;  // One per interaction is usual.
  if (!design::has_absorbed_terms(model_.design)) return run_solver(plan);
  const Model unfitted = model_;
  run_solver(plan);
  for (int count = 0; count < max_refit_count; ++count) {
    const std::optional<std::size_t> feature = find_absorbed_reference(model_);
    if (!feature) return;
    plan.omitted_levels.insert(std::ranges::lower_bound(plan.omitted_levels, *feature), *feature);
    model_ = unfitted;
    run_solver(plan);
  }
}

void FitPipeline::run_solver(const FitPlan& plan) {
  const std::vector<bool>& is_class_present = plan.is_class_present;
  Options& options = model_.options;
  const std::vector<Interval> bounds = parse_bounds(model_);
  Selection selection;
  std::size_t output_count = get_output_count(model_.labels.size());
  std::unique_ptr<Dataset> train = rows_.make_dataset(selection, output_count, false, thread_pool_);
  check_target_magnitude(train->get_target_summary(), options);
  // With frequency weights, the sample size is the total weight, not the row count.
  if (plan.has_default_l2 && model_.is_classifier())
    options.l2 = 1 / std::max(static_cast<double>(train->get_shape().row_count),
                              train->get_shape().total_weight);
  options.standardize = options.standardize.value_or(!train->get_shape().is_sparse);
  std::optional<solver::Solution> wide;
  if (is_plain_ridge(options) && penalty_factors_.empty() &&
      plan.penalty_groups.group_indices.empty() && !options.formula)
    wide = solver::try_solve_wide_sparse(*train, options);
  const bool is_solved = wide && wide->report.status == Status::converged;
  if (is_solved && !options.plots) return store_solution(std::move(*wide));
  // Class weights scale the loss, but must not affect the features' standard deviations.
  feature_summaries_ = train->summarize_features();
  if (options.formula)
    feature_means_.assign_range(feature_summaries_ | std::views::transform(&ColumnSummary::mean));
  // The solver fixes the coefficient of a column of zeros at 0.
  for (const std::size_t j : plan.omitted_levels) feature_summaries_[j] = {.density = 0};
  design::mark_indicators(model_.design, feature_summaries_);
  if (is_solved) return store_solution(std::move(*wide));
  if (wide) options.start = solver::flatten_equations(wide->equations);

  if (options.class_weight == ClassWeight::balanced)
    selection.class_factors = compute_balancing_factors(train->compute_class_fractions());
  std::optional<PresentClasses> present_classes;
  if (std::ranges::contains(is_class_present, false) && options.intercept != false &&
      options.solver == Solver::automatic) {
    selection.class_index_map = present_classes.emplace(is_class_present).make_index_map();
    options.start = present_classes->select_parameters(options.start);
    output_count = present_classes->get_count();
  }
  double earlier_passes = wide ? wide->report.passes : 0;
  if (present_classes || !selection.class_factors.empty())
    earlier_passes =
        std::exchange(train, rows_.make_dataset(selection, output_count, false, thread_pool_))
            ->get_pass_count();
  std::unique_ptr<Dataset> validation;
  if (options.early_stopping == true)
    validation =
        rows_.make_dataset({validation_split, validation_split, {}, selection.class_factors},
                           output_count, false, thread_pool_);
  std::optional<RowFolds> folds;
  if (uses_cross_validation(options))
    folds.emplace(model_, rows_, selection, train->get_shape(), feature_summaries_);

  solver::Problem problem{
      *train, validation.get(),         feature_summaries_, solver::get_objective_spec(options),
      bounds, folds ? &*folds : nullptr};
  const std::vector<LevelRange> categories = design::list_categories(model_.design);
  problem.spec.categories = categories;
  problem.spec.penalty_factors = penalty_factors_;
  const bool should_condense =
      train->get_resident_rows() && categories.empty() && bounds.empty() &&
      is_plain_ridge(options) && penalty_factors_.empty() &&
      CondensedColumns::is_cost_effective(train->get_shape(), feature_summaries_);
  solver::Solution solution;
  std::optional<std::vector<GroupEstimate>> shrinkage;
  if (!plan.penalty_groups.group_indices.empty()) {
    auto shrunk = solve_with_group_penalties(problem, plan.penalty_groups, model_,
                                             thread_pool_.get_monitor());
    solution = std::move(shrunk.solution);
    shrinkage = std::move(shrunk.groups);
  } else if (should_condense) {
    solution = solve_condensed(problem, rows_.get_row_sample(selection, 0, thread_pool_).data,
                               options, thread_pool_);
  } else {
    solution = solver::solve(problem, options, thread_pool_.get_monitor());
  }
  if (present_classes)
    transform_equations(
        solution, [&](auto& equations) { present_classes->insert_absent_classes(equations); });
  solution.report.constant_features = solver::find_constant_features(problem);
  solution.report.passes += earlier_passes;
  const std::optional<solver::SeparatedRows> separation = std::move(solution.separation);
  store_solution(std::move(solution));
  if (shrinkage) store_shrinkage(*shrinkage, model_);
  problem.spec = solver::get_objective_spec(options);  // With the chosen epsilon and penalty.
  problem.spec.categories = categories;
  problem.spec.penalty_factors = penalty_factors_;
  if (options.stats == true) thread_pool_.report_progress({Progress::Stage::inferring});
  if (separation && (options.stats == true || design::has_absorbed_terms(model_.design)))
    finite_means_ = add_limit_statistics(model_, problem, *separation, rows_, selection);
  if (!is_success(model_.report.status)) return;
  check_coefficients();
  if (model_.options.stats == true && !separation) add_statistics(model_, problem);
}

void FitPipeline::store_solution(solver::Solution solution) {
  record_chosen_settings(solution, model_.options);
  model_.set_equations(std::move(solution.equations));
  model_.report = std::move(solution.report);
  model_.checkpoint = std::move(solution.checkpoint);
  model_.cross_validation = std::move(solution.cross_validation);
}

void FitPipeline::compute_metrics() {
  if (!is_success(model_.report.status)) return;
  thread_pool_.report_progress({Progress::Stage::scoring});
  std::vector<Selection> selections{{0, validation_split}};
  if (model_.options.test_size) selections.push_back(Selection::from_split(test_split));
  std::vector<MetricAccumulator> accumulators =
      rows_.reduce(MetricEvaluation{make_predictor(model_), selections}, thread_pool_).by_selection;
  model_.train = finalize_metrics(std::move(accumulators[0]), thread_pool_);
  if (accumulators.size() > 1)
    model_.test = finalize_metrics(std::move(accumulators[1]), thread_pool_);
}

void FitPipeline::store_plot_data(const VariableSample& sample, std::optional<RowSample> test) {
  const Options& options = model_.options;
  if (!options.plots) return;
  const std::size_t class_count = model_.labels.size();
  if (!test && (options.test_size || options.early_stopping == true))
    test = rows_.get_row_sample(
        Selection::from_split(options.test_size ? test_split : validation_split), class_count,
        thread_pool_);
  const std::shared_ptr<Survey> plot_data = compute_plot_data(
      model_, make_predictor(model_), rows_.get_row_sample({}, class_count, thread_pool_), test,
      std::move(feature_summaries_), penalty_factors_, thread_pool_);
  model_.survey = plot_data;
  if (sample.rows.empty() || !is_success(model_.report.status)) return;
  plot_data->term_effects = compute_effects_with_bands(
      model_, *rows_.make_dataset({}, get_output_count(class_count), false, thread_pool_), sample);
}

Model FitPipeline::take_model() && {
  if (!is_success(model_.report.status)) throw FitFailure(std::move(model_));
  return std::move(model_);
}

void FitPipeline::check_coefficients() const {
  for (const Equation& equation : model_.equations()) {
    for (std::size_t j = 0; j < model_.features.size(); ++j) {
      if (std::isfinite(equation.coefficients[j])) continue;
      fail("the coefficient of {} is too large for a double; change that column's units",
           quote(model_.features[j]));
    }
  }
}

void FitPipeline::explain_separation() {
  Report& report = model_.report;
  if (report.separating_features.empty() || model_.statistics) return;
  const bool is_single_column = report.separating_features.size() == 1;
  const char* separated_groups = !model_.is_classifier()    ? "targets of 0 from the rest"
                                 : model_.labels.size() > 2 ? "some classes from others"
                                                            : "the classes";
  const Diagnostic advice = !penalty_factors_.empty()
                                ? make_diagnostic(
                                      ". Use a @penalty_factor above 0, and for a fixed effect a "
                                      "term before the | of the formula")
                            : model_.options.stats == true
                                ? make_diagnostic(
                                      " and no standard errors. Drop @stats and add a penalty with "
                                      "@l2 for a model that only predicts")
                                : make_diagnostic(". Add a penalty with @l2");
  set_message(report, make_diagnostic(
                          "{} {} separate{} {} in {}, so the unpenalised coefficients have no "
                          "finite optimum{}, or if {} is target leakage, exclude it with @ignore",
                          is_single_column ? "the column" : "the columns",
                          quote_list(model_.features, report.separating_features),
                          is_single_column ? "s" : "", separated_groups, report.message, advice,
                          is_single_column ? "it" : "one"));
}

}  // namespace gradfit::model
