#include "solver/cross_validation/cross_validation.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "reduction/cost_model.hpp"
#include "reduction/operations/trimmed_loss.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/cross_validation/candidates.hpp"
#include "solver/cross_validation/fold_progress.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/penalty_path/penalty_path.hpp"
#include "solver/penalty_path/sufficient_statistics.hpp"
#include "solver/proximal/restricted_objective.hpp"
#include "solver/unpenalized/schur_steps.hpp"
#include "solver/unpenalized/unpenalized_fit.hpp"

namespace gradfit::solver {
namespace {

using Candidate = CrossValidation::Candidate;

/// Receives each solution along a path. Returns whether to continue.
using PathVisitor = std::function<bool(Candidate&, const Equations&, const Report&)>;

/// Under a log link, one row with an extreme feature has an exponentially large loss whenever it is
/// held out, and would decide the penalty alone. Its loss is therefore replaced by that of the
/// largest target under the null model. Returns that loss, or 0 under any other link.
double compute_outlier_loss(const Objective& objective) {
  const ColumnSummary& target = objective.get_dataset().get_target_summary();
  if (!objective.get_loss_traits().has_log_link || !(target.mean > 0)) return 0;
  return loss::compute_derivatives(objective.get_loss(), target.mean + target.max_abs_deviation,
                                   std::log(target.mean))
      .value;
}

/// Returns `problem` without its penalty, and with the omitted level of each unpenalized category
/// restored, because a fold omits none. `columns` then owns the summaries.
Problem make_fold_problem(const Problem& problem, std::vector<ColumnSummary>& columns) {
  Problem result = problem.with_penalty({});
  for (std::size_t j = 0; j < problem.columns.size(); ++j) {
    if (problem.spec.get_penalty_factor(j) > 0 || problem.columns[j].density > 0) continue;
    columns = problem.train.summarize_features();
    for (auto [column, original] : std::views::zip(columns, problem.columns))
      column = original.density > 0 ? original : column;
    result.columns = columns;
    break;
  }
  return result;
}

/// Returns the L2 penalty that keeps the unpenalized coefficients of a fold finite, or 0 if they
/// are. Holding out rows can make a rare level separable, and its loss on those rows would then
/// grow with the iteration count along a path, and decide the penalty.
double choose_stabilizing_l2(const Problem& fold) {
  constexpr double curvature_fraction = 1e-4;  // Of one row, as for the weakest candidate.
  if (fold.spec.penalty_factors.empty()) return 0;
  Objective objective = make_default_objective(fold.with_penalty({.l2 = 1}));
  if (!objective.has_unpenalized_features() || objective.get_loss_traits().is_residual_based ||
      fit_unpenalized_features(objective, fold.bounds).report.status == Status::converged)
    return 0;
  return curvature_fraction * as_vector(objective.compute_null_curvatures()).mean() /
         static_cast<double>(objective.get_shape().row_count);
}

/// Returns the index of the strongest penalty whose loss is within one standard error of that of
/// `best_index`. Penalties with different ratios of L1 to L2 have no order, so it stays on that
/// path.
std::size_t find_strongest_within_error(std::span<const Candidate> candidates,
                                        std::size_t best_index) {
  const Candidate& best = candidates[best_index];
  const auto get_strength = [&](std::size_t index) {
    return std::pair(candidates[index].penalty.l1, candidates[index].penalty.l2);
  };
  std::size_t chosen_index = best_index;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (candidates[index].path == best.path && candidates[index].loss <= best.loss + best.error &&
        get_strength(index) > get_strength(chosen_index))
      chosen_index = index;
  }
  return chosen_index;
}

/// Fits every candidate penalty on every fold, with warm starts along each path.
class CrossValidator {
 public:
  CrossValidator(const Problem& problem, const Options& options)
      : problem_(make_fold_problem(problem, restored_columns_)),
        folds_(*problem.folds),
        plan_(options.plan),
        rule_(options.cv_rule.value_or(CvRule::min)),
        max_iterations_(options.max_iter.value_or(default_max_iterations)),
        full_objective_(make_default_objective(problem_)) {
    const std::vector<PenaltyPath> paths =
        plan_.paths.empty()
            ? make_candidate_paths(full_objective_, problem.spec.penalty, problem.bounds)
            : plan_.paths;
    result_.folds = fold_count_;
    for (std::size_t path = 0; path < paths.size(); ++path) {
      for (const Penalty penalty : paths[path])
        result_.candidates.push_back({.penalty = penalty,
                                      .path = path,
                                      .trials = std::vector<CrossValidation::Trial>(fold_count_)});
    }
    std::span<Candidate> remaining = result_.candidates;
    for (const PenaltyPath& path : paths) {
      paths_.push_back(remaining.first(path.size()));
      remaining = remaining.subspan(path.size());
    }
  }

  /// With `fits_all_rows`, also stores each candidate's fit to all training rows.
  PenaltySelection run(bool fits_all_rows) && {
    const bool uses_statistics = should_use_statistics();
    if (uses_statistics) compute_fold_statistics();
    // If the paths may be truncated, the first fold runs alone to find where they can end.
    // Elimination is as fast at the smallest penalties as at any other.
    const bool truncates_paths = plan_.paths.empty() && !uses_statistics && !is_grouped() &&
                                 !is_pass_cheaper_than(negligible_cycles / 10);
    if (truncates_paths) {
      evaluate_fold(0, true);
      progress_.finish_fold(0);
    }
    evaluate_folds(truncates_paths ? 1 : 0, uses_statistics);
    if (fits_all_rows) fit_paths_on_all_rows(uses_statistics);
    select_best_candidate();

    const Penalty chosen = normalize_penalty(result_.candidates[result_.chosen].penalty,
                                             problem_.train.get_shape().total_weight);
    return {std::move(result_), chosen, std::move(warm_start_)};
  }

 private:
  [[nodiscard]] bool is_pass_cheaper_than(double cycles) const {
    return problem_.train.estimate_pass() < cycles;
  }

  [[nodiscard]] bool has_l1() const { return paths_.front().front().penalty.l1 > 0; }

  /// Whether the fits eliminate the levels of categories.
  [[nodiscard]] bool is_grouped() const {
    return has_l1() ? SchurSteps::is_applicable(full_objective_)
                    : is_grouped_hessian_cheaper(full_objective_);
  }

  /// Whether to fit from each fold's sufficient statistics, after which no candidate needs a pass.
  [[nodiscard]] bool should_use_statistics() const {
    return !is_grouped() && are_statistics_cheaper(full_objective_, problem_.bounds,
                                                   paths_.front().size(), has_l1(), fold_count_);
  }

  /// Converts a penalty on the summed loss to one on the mean loss, if the plan uses that
  /// convention.
  [[nodiscard]] Penalty normalize_penalty(Penalty penalty, double weight) const {
    return plan_.is_on_sum ? Penalty{penalty.l1 / weight, penalty.l2 / weight} : penalty;
  }

  void compute_fold_statistics() {
    for (std::size_t fold = 0; fold < fold_count_; ++fold) {
      thread_pool_.report_progress({.stage = Progress::Stage::cross_validating,
                                    .fold_index = fold,
                                    .fold_count = fold_count_});
      FoldRows rows = folds_.open_fold(fold, !folds_.has_complementary_folds(), thread_pool_);
      held_out_statistics_.emplace_back(*rows.held_out, scaling_);
      if (!folds_.has_complementary_folds()) train_statistics_.emplace_back(*rows.train, scaling_);
      column_summaries_.push_back(std::move(rows.columns));
    }
  }

  /// Evaluates the folds from `first_fold` on. Folds in parallel have no serial part, but each
  /// holds its own solver state, so they are used only if one fit cannot keep all threads busy.
  void evaluate_folds(std::size_t first_fold, bool uses_statistics) {
    // A wide L1 path spends much of its time in coordinate descent and triangular solves.
    const Shape& shape = problem_.train.get_shape();
    const bool is_wide_l1 =
        has_l1() && !shape.is_sparse && 2 * shape.feature_count > shape.row_count;
    // Folds that are not complementary each need a copy of the rows.
    const bool is_fit_serial = is_wide_l1 || is_pass_cheaper_than(negligible_cycles) ||
                               (is_grouped() && folds_.has_complementary_folds());
    const auto evaluate = [&](std::size_t job) {
      uses_statistics ? evaluate_fold_from_statistics(first_fold + job)
                      : evaluate_fold(first_fold + job, false);
      progress_.finish_fold(first_fold + job);
    };
    if (uses_statistics || (is_fit_serial && folds_.can_open_concurrently()))
      return thread_pool_.for_each(fold_count_ - first_fold, evaluate);
    for (std::size_t job = 0; job < fold_count_ - first_fold; ++job) evaluate(job);
  }

  /// Reports that `candidate` is being fitted on `fold`, with the solver's state `fit`.
  void report_candidate(std::size_t fold, const Candidate& candidate,
                        const Progress& fit = {}) const {
    progress_.report_penalty(fold, &candidate - result_.candidates.data(),
                             result_.candidates.size(), fit);
  }

  /// Records the fit of `candidate` to the training rows of `fold`. Returns its held-out loss.
  double record_trial(std::size_t fold, Candidate& candidate, Equations equations,
                      const Report& report, std::span<const ColumnSummary> columns,
                      const std::function<double(const Vector&)>& held_out_loss) {
    CrossValidation::Trial& trial = candidate.trials[fold];
    folds_.fill_unseen_levels(equations, columns);
    trial.loss = held_out_loss(full_objective_.get_parameterization().to_scaled_units(equations));
    if (std::isnan(trial.loss)) trial.loss = HUGE_VAL;
    trial.iterations = report.iterations;
    unconverged_count_ += report.status == Status::converged ? 0 : 1;
    if (fold == 0 && (warm_start_.empty() || trial.loss < warm_start_loss_)) {
      warm_start_ = equations;
      warm_start_loss_ = trial.loss;
    }
    if (plan_.keeps_fits) trial.equations = std::move(equations);
    return trial.loss;
  }

  void evaluate_fold_from_statistics(std::size_t fold) {
    SufficientStatistics train;
    if (!folds_.has_complementary_folds()) train = std::move(train_statistics_[fold]);
    for (std::size_t other = 0; other < fold_count_ && folds_.has_complementary_folds(); ++other) {
      if (other != fold) train.add(held_out_statistics_[other]);
    }
    const auto compute_loss = [&](const Vector& theta) {
      return held_out_statistics_[fold].evaluate(theta).value;
    };
    fit_paths_from_statistics(
        fold, train, column_summaries_[fold],
        [&](Candidate& candidate, const Equations& equations, const Report& report) {
          record_trial(fold, candidate, equations, report, column_summaries_[fold], compute_loss);
          return true;
        });
  }

  /// Solves each candidate of each path exactly from `statistics`, and passes the solution to
  /// `visit`.
  void fit_paths_from_statistics(std::size_t fold, SufficientStatistics& statistics,
                                 std::span<const ColumnSummary> columns, const PathVisitor& visit) {
    Parameterization parameterization = make_parameterization(scaling_, columns, problem_.spec);
    Report exact_report;
    exact_report.status = Status::converged;
    exact_report.iterations = 1;
    for (const std::span<Candidate> path : paths_) {
      Vector theta = Vector::Zero(full_objective_.size());
      for (Candidate& candidate : path) {
        report_candidate(fold, candidate);
        parameterization.set_penalty(normalize_penalty(
            candidate.penalty,
            statistics.get_weight_fraction() * problem_.train.get_shape().total_weight));
        statistics.minimize(parameterization, problem_.bounds, theta, thread_pool_);
        visit(candidate, parameterization.to_original_units(theta), exact_report);
      }
    }
  }

  /// Fits and scores all paths on `fold`. With `truncates_paths`, each path ends once its held-out
  /// loss is clearly past the minimum.
  void evaluate_fold(std::size_t fold, bool truncates_paths) {
    // On this many rows, a larger ratio between adjacent candidates is not sampling noise.
    constexpr double min_loss_ratio = 1.02;
    constexpr double min_penalty_ratio = 5;
    const FoldRows rows = folds_.open_fold(fold, true, thread_pool_);
    Objective held_out(*rows.held_out, problem_.spec.loss, full_objective_.get_parameterization());
    Problem fold_problem{*rows.train, nullptr, rows.columns, problem_.spec, problem_.bounds};
    fold_problem.spec.stabilizing_l2 = choose_stabilizing_l2(fold_problem);
    for (std::span<Candidate>& path : paths_) {
      const Candidate* best = &path.front();
      const auto compute_held_out_loss = [&](const Vector& theta) {
        const double loss = compute_loss_on_support(held_out, theta);
        const double best_loss = best->trials[fold].loss;
        // Only the loss of the first candidate, or of one worse than the best, can include an
        // outlier.
        const bool is_improvement = best_loss > 0 && loss <= best_loss;
        if (outlier_loss_ == 0 || is_improvement) return loss;
        const TrimmedLoss trimmed{{held_out.get_loss(), &held_out.get_scaling(), as_span(theta)},
                                  outlier_loss_};
        return rows.held_out->reduce(trimmed).value;
      };
      const std::size_t fitted_count = fit_path(
          fold, fold_problem, path,
          [&](Candidate& candidate, const Equations& equations, const Report& report) {
            const double loss = record_trial(fold, candidate, equations, report, rows.columns,
                                             compute_held_out_loss);
            if (loss < best->trials[fold].loss) best = &candidate;
            // The smallest penalties take by far the longest, and past the best one they only
            // overfit.
            const bool is_past_best = best->penalty.l1 > min_penalty_ratio * candidate.penalty.l1 ||
                                      best->penalty.l2 > min_penalty_ratio * candidate.penalty.l2;
            return !(truncates_paths && is_past_best &&
                     loss > min_loss_ratio * best->trials[fold].loss);
          });
      if (truncates_paths) path = path.first(fitted_count);
    }
  }

  /// Fits the candidates of `path` in order with warm starts, until `visit` returns false. Returns
  /// the number fitted.
  std::size_t fit_path(std::size_t fold, const Problem& problem, std::span<Candidate> path,
                       const PathVisitor& visit) const {
    // Held-out losses are then accurate to about five digits, and the last step adds more.
    constexpr double tolerance = 1e-8;
    std::vector<Penalty> penalties;
    for (const Candidate& candidate : path)
      penalties.push_back(
          normalize_penalty(candidate.penalty, problem.train.get_shape().total_weight));
    auto candidate = path.begin();
    report_candidate(fold, *candidate);
    Monitor monitor;
    monitor.progress = [&](const Progress& fit) {
      report_candidate(fold, *std::min(candidate, path.end() - 1), fit);
    };
    const auto visit_next = [&](const Equations& equations, const Report& report) {
      return visit(*candidate++, equations, report);
    };
    return solve_path_on_rows(problem, penalties, {tolerance, max_iterations_}, {}, visit_next,
                              monitor);
  }

  /// Stores each candidate's fit to all training rows, for plots.
  void fit_paths_on_all_rows(bool uses_statistics) {
    const PathVisitor store_equations = [](Candidate& candidate, const Equations& equations,
                                           const Report& /*report*/) {
      candidate.equations = equations;
      return true;
    };
    if (uses_statistics) {
      SufficientStatistics statistics(problem_.train, scaling_);
      return fit_paths_from_statistics(fold_count_, statistics, problem_.columns, store_equations);
    }
    for (const std::span<Candidate> path : paths_)
      fit_path(fold_count_, problem_, path, store_equations);
  }

  /// Computes each candidate's mean held-out loss and its standard error, and applies `rule_`.
  void select_best_candidate() {
    std::vector evaluated(std::from_range, paths_ | std::views::join | std::views::as_rvalue);
    const auto fold_count = static_cast<double>(fold_count_);
    for (Candidate& candidate : evaluated) {
      for (const auto& trial : candidate.trials) candidate.loss += trial.loss / fold_count;
      for (const auto& trial : candidate.trials)
        candidate.error = std::hypot(candidate.error, trial.loss - candidate.loss);
      candidate.error /= std::sqrt(fold_count * std::max(1.0, fold_count - 1));
    }
    result_.candidates = std::move(evaluated);
    result_.chosen = std::ranges::min_element(result_.candidates, {}, &Candidate::loss) -
                     result_.candidates.begin();
    result_.unfinished = unconverged_count_;
    if (!std::isfinite(result_.candidates[result_.chosen].loss)) {
      fail(
          "cross-validation cannot choose a penalty, because the loss of a held-out outlier row "
          "overflows; correct or drop that row, or set the penalty explicitly");
    }
    if (rule_ == CvRule::one_standard_error)
      result_.chosen = find_strongest_within_error(result_.candidates, result_.chosen);
  }

  std::vector<ColumnSummary> restored_columns_;
  Problem problem_;  ///< Unpenalized.
  Folds& folds_;
  std::size_t fold_count_ = folds_.get_fold_count();
  const CrossValidationPlan& plan_;
  CvRule rule_;
  std::int64_t max_iterations_;
  ThreadPool& thread_pool_ = problem_.train.get_thread_pool();
  FoldProgress progress_{fold_count_, thread_pool_};
  Objective full_objective_;  ///< Held-out losses use its column scaling.
  const ColumnScaling& scaling_ = full_objective_.get_scaling();
  double outlier_loss_ = compute_outlier_loss(full_objective_);
  CrossValidation result_;
  std::vector<std::span<Candidate>> paths_;
  std::atomic<std::size_t> unconverged_count_ = 0;
  Equations warm_start_;  ///< The best fit of the first fold.
  double warm_start_loss_ = 0;

  // One entry per fold, if sufficient statistics are used.
  std::vector<std::vector<ColumnSummary>> column_summaries_;
  std::vector<SufficientStatistics> held_out_statistics_;
  std::vector<SufficientStatistics> train_statistics_;  ///< Empty if the folds are complementary.
};

}  // namespace

PenaltySelection cross_validate(const Problem& problem, const Options& options) {
  problem.train.get_thread_pool().report_progress({Progress::Stage::cross_validating});
  return CrossValidator(problem, options).run(options.plots);
}

}  // namespace gradfit::solver
