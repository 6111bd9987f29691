#include "solver/proximal/proximal_steps.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/parameter_layout.hpp"
#include "solver/proximal/restricted_objective.hpp"
#include "solver/unpenalized/unpenalized_solver.hpp"

namespace gradfit::solver {
namespace {

/// Removes from `direction` the shift that all classes of a column have in common. Such a shift
/// changes no softmax probability, so it can grow without limit, and the margins would lose
/// precision. Under a pure L1 penalty, the optimal shift makes the median coefficient 0.
void remove_common_class_shift(const Objective& objective, const Vector& theta, Vector& direction) {
  const Index class_count = objective.get_output_count();
  direction.tail(class_count).array() -= direction.tail(class_count).mean();
  for (const std::size_t j : objective.get_unpenalized_features())
    center_classes(direction.segment(static_cast<Index>(j) * class_count, class_count),
                   class_count);
  if (objective.has_l2()) return;
  Vector sorted(class_count);
  for (Index first = 0; first + class_count < theta.size(); first += class_count) {
    if (objective.is_unpenalized(first / class_count)) continue;
    auto step = direction.segment(first, class_count);
    const auto start = theta.segment(first, class_count);
    sorted = start + step;
    if (2 * std::max((sorted.array() > 0).count(), (sorted.array() < 0).count()) <= class_count)
      continue;
    std::sort(sorted.begin(), sorted.end());
    const double median = std::clamp(0.0, sorted[(class_count - 1) / 2], sorted[class_count / 2]);
    for (Index k = 0; k < class_count; ++k)
      step[k] = start[k] + step[k] == median ? -start[k] : step[k] - median;
  }
}

std::shared_ptr<UnpenalizedSolver> make_unpenalized_solver(Objective& objective) {
  return objective.has_unpenalized_features() ? std::make_shared<UnpenalizedSolver>(objective)
                                              : nullptr;
}

}  // namespace

ProximalSteps::ProximalSteps(Objective& objective)
    : scope_{.objective = &objective, .unpenalized_solver = make_unpenalized_solver(objective)},
      costs_(objective.get_cost_model()),
      initial_pass_count_(objective.get_pass_count()),
      policy_(objective) {
  if (SchurSteps::is_applicable(objective))
    schur_steps_.emplace(objective, *scope_.unpenalized_solver);
}

double ProximalSteps::get_pass_count() const {
  return restricted_pass_count_ + scope_.objective->get_pass_count() +
         (full_scope_ ? full_scope_->objective->get_pass_count() : 0);
}

std::span<const std::size_t> ProximalSteps::get_feature_ids() const {
  return (full_scope_ ? *full_scope_ : scope_).working_set.feature_indices;
}

LossEvaluation ProximalSteps::get_evaluation_spec() const {
  const bool is_matrix_free = !approximation_ && !scope_.working_set.parameter_indices.empty();
  return {.computes_pearson = !get_objective().is_quadratic(),
          .caches_curvature = is_matrix_free && damping_ == 0};
}

double ProximalSteps::estimate_direction_pass_count() const {
  const double cost = approximation_
                          ? approximation_->estimate_cost(costs_, working_set_shape_) +
                                estimate_direct_solve_cost(working_set_shape_.get_parameter_count())
                          : product_cost_;
  return cost / get_objective().estimate_pass();
}

bool ProximalSteps::is_factor_expensive() const {
  return estimate_factorization(working_set_shape_.get_parameter_count()) >
         2 * std::max(get_objective().estimate_pass(), negligible_cycles / 10);
}

bool ProximalSteps::is_step_cheap() const {
  return approximation_ && approximation_->estimate_cost(costs_, working_set_shape_) +
                                   get_objective().estimate_pass() <=
                               negligible_cycles;
}

void ProximalSteps::initialize_diagonal(const Evaluation& point) {
  if (scope_.diagonal.diagonal.size() == 0)
    scope_.diagonal = JacobiPreconditioner::from_evaluation(get_objective(), point);
}

WorkingSetCandidates ProximalSteps::find_candidates(const Evaluation& point) {
  initialize_diagonal(point);
  return {get_objective(), point, scope_.diagonal.diagonal};
}

void ProximalSteps::set_working_set(FeatureSubset subset) {
  if (subset.feature_indices != scope_.working_set.feature_indices) hessian_.invalidate();
  scope_.working_set = std::move(subset);
  working_set_shape_ = compute_subset_shape(get_objective(), scope_.working_set);
}

bool ProximalSteps::update_working_set(const Evaluation& point) {
  if (full_scope_ || eliminates_levels()) return false;
  const WorkingSetCandidates candidates = find_candidates(point);
  if (!scope_.working_set.parameter_indices.empty() &&
      !candidates.is_working_set_stale(scope_.working_set))
    return false;
  const Shape& shape = get_objective().get_shape();
  const std::size_t size = policy_.choose_size(candidates, has_shortened_step_);
  set_working_set(policy_.is_subproblem_dominant() && size == shape.feature_count
                      ? select_all_features(shape)
                      : candidates.select_working_set(size));
  penalties_per_working_set_ = 1;
  return true;
}

void ProximalSteps::select_path_working_set(const Evaluation& forecast, std::size_t penalty_count) {
  const WorkingSetCandidates candidates = find_candidates(forecast);
  set_working_set(candidates.select_working_set(WorkingSetPolicy::choose_path_size(candidates)));
  penalties_per_working_set_ = penalty_count;
}

bool ProximalSteps::should_restrict() const {
  // On tall rows the copy alone costs a pass. One step minimises a quadratic, and other losses
  // regain that pass only if the set is small.
  constexpr std::size_t min_feature_ratio = 10;
  const Shape& shape = get_objective().get_shape();
  if (!shape.is_sparse && shape.row_count > shape.feature_count &&
      penalties_per_working_set_ == 1 &&
      (get_objective().is_quadratic() ||
       min_feature_ratio * working_set_shape_.feature_count > shape.feature_count))
    return false;
  return !full_scope_ && !uses_exact_hessian_ && !scope_.working_set.feature_indices.empty() &&
         RestrictedObjective::is_worthwhile(get_objective(), working_set_shape_);
}

void ProximalSteps::begin_restriction(Objective& restricted) {
  full_scope_ = std::exchange(scope_, {&restricted, select_all_features(restricted.get_shape()),
                                       scope_.diagonal.select_features(scope_.working_set),
                                       make_unpenalized_solver(restricted)});
}

void ProximalSteps::end_restriction() {
  restricted_pass_count_ += scope_.objective->get_pass_count();
  scope_ = std::exchange(full_scope_, std::nullopt).value();
}

double ProximalSteps::find_next_l1_multiplier(const Evaluation& point) {
  const WorkingSetCandidates candidates = find_candidates(point);
  return candidates.find_l1_multiplier(policy_.choose_size(candidates, has_shortened_step_));
}

double ProximalSteps::estimate_hessian(const HessianApproximation& approximation) const {
  return approximation.estimate_cost(costs_, working_set_shape_) *
         (approximation.is_exact() ? hessian_.compute_missing_fraction(get_feature_ids()) : 1);
}

HessianApproximation ProximalSteps::choose_explicit_approximation(StepAccuracy accuracy) const {
  const double pass_cost = get_objective().estimate_pass();
  const double exact_cost = estimate_hessian({});
  if (uses_exact_hessian_ || exact_cost <= negligible_cycles) return {};
  HessianApproximation sampled = HessianApproximation::make_sampled(
      costs_, working_set_shape_, hessian_rows_per_parameter, pass_cost, false);
  while (sampled.row_fraction < min_row_fraction_) sampled = sampled.make_more_accurate();
  if (!get_objective().is_quadratic()) {
    sampled.single_precision = policy_.is_subproblem_dominant() && accuracy != StepAccuracy::exact;
    return sampled;
  }
  // These have many working sets, and the exact Hessian needs only the columns that each adds.
  if (policy_.is_subproblem_dominant() || (full_scope_ && !working_set_shape_.is_sparse)) return {};
  // The duality gap needs twice as many correct digits as the gradient, which takes this many
  // passes with an approximate Hessian.
  constexpr double sampled_pass_count = 12;
  constexpr double single_precision_pass_count = 3;
  // The exact Hessian is extended for the next working set, which saves part of the cost of that.
  constexpr double exact_cost_fraction = 0.75;
  const auto estimate_total = [&](const HessianApproximation& approximation) {
    if (approximation.is_exact()) return exact_cost_fraction * exact_cost;
    return estimate_hessian(approximation) +
           pass_cost *
               (approximation.row_fraction < 1 ? sampled_pass_count : single_precision_pass_count);
  };
  const bool allows_single_precision =
      allows_single_precision_ && !working_set_shape_.is_sparse && penalties_per_working_set_ == 1;
  return std::ranges::min({HessianApproximation(), HessianApproximation{1, allows_single_precision},
                           HessianApproximation{sampled.row_fraction, allows_single_precision}},
                          {}, estimate_total);
}

double ProximalSteps::estimate_matrix_free_step(StepAccuracy accuracy) const {
  constexpr double typical_product_count = 8;
  constexpr double continuation_product_count = 3;
  constexpr double max_slowdown = 20;
  const Shape& shape = working_set_shape_;
  double product_count = typical_product_count;
  if (shape.is_sparse && accuracy == StepAccuracy::continuation)
    product_count = continuation_product_count;
  if (!shape.is_sparse && !get_objective().has_l2()) {
    // By the Marchenko-Pastur law, the condition number of even independent columns grows without
    // bound as their number approaches that of the rows, and CG slows by its square root. Under a
    // nonquadratic loss, a third of the rows can hold most of the curvature.
    const double aspect_ratio = static_cast<double>(shape.feature_count) /
                                static_cast<double>(shape.row_count) *
                                (get_objective().is_quadratic() ? 1 : 3);
    product_count /= std::max(1 - std::sqrt(aspect_ratio), 1 / max_slowdown);
  }
  return std::max(product_count * costs_.estimate_pass(shape), product_cost_);
}

std::optional<HessianApproximation> ProximalSteps::choose_approximation(
    StepAccuracy accuracy) const {
  if (working_set_shape_.get_parameter_count() > max_factored_parameter_count) return std::nullopt;
  const HessianApproximation approximation = choose_explicit_approximation(accuracy);
  double step_cost = estimate_hessian(approximation) +
                     estimate_direct_solve_cost(working_set_shape_.get_parameter_count());
  if (get_objective().is_quadratic()) step_cost /= static_cast<double>(penalties_per_working_set_);
  // Sampling sparse rows and selecting their columns take this many passes, which a Hessian that
  // serves one step cannot amortise.
  constexpr double selection_pass_count = 4;
  if (working_set_shape_.is_sparse && accuracy == StepAccuracy::continuation)
    step_cost += selection_pass_count * get_objective().estimate_pass();
  // An explicit Hessian needs fewer steps, and may be reused for several.
  const double max_cost_ratio =
      get_objective().is_quadratic() && approximation.row_fraction == 1 ? 4 : 2;
  if (!uses_exact_hessian_ && step_cost > negligible_cycles &&
      step_cost > max_cost_ratio * estimate_matrix_free_step(accuracy))
    return std::nullopt;
  return approximation;
}

bool ProximalSteps::is_hessian_stale(const Evaluation& point) {
  // A typical margin change above this invalidates the Hessian.
  constexpr double max_relative_margin_change = 0.1;
  if (!hessian_.is_valid()) return true;
  if (get_objective().is_quadratic() && approximation_.value().is_exact()) return false;
  if (uses_exact_hessian_ || is_step_cheap() || damping_ > 0) return true;
  // Rebuilding only after the steps have cost about as much bounds the waste either way.
  const double step_cost = get_objective().estimate_pass() +
                           estimate_factorization(working_set_shape_.get_parameter_count());
  if (2 * (get_pass_count() - pass_count_at_hessian_ + 1) * step_cost <
      approximation_.value().estimate_cost(costs_, working_set_shape_))
    return false;
  if (accumulated_margin_change_ / std::sqrt(point.sums.sum_curvatures()) >
      max_relative_margin_change * get_objective().get_curvature_length_scale())
    return true;
  if (is_progress_slow_) {
    min_row_fraction_ = approximation_.value().make_more_accurate().row_fraction;
    allows_single_precision_ = false;
  }
  return is_progress_slow_;
}

void ProximalSteps::form_hessian(const Evaluation& point) {
  const HessianApproximation& approximation = approximation_.value();
  LossEvaluation spec = approximation.make_evaluation_spec(get_objective(), point.sums.curvatures);
  spec.point.damping = damping_scale_ * damping_;
  hessian_.form(get_objective(), point.theta, std::move(spec), scope_.working_set,
                get_feature_ids(), scope_.diagonal.diagonal);
  pass_count_at_hessian_ = get_pass_count();
  is_progress_slow_ = false;
  accumulated_margin_change_ = 0;
  last_step_curvature_ = HUGE_VAL;
}

Vector ProximalSteps::compute_direction(const Evaluation& point, StepAccuracy accuracy) {
  if (schur_steps_) {
    if (uses_exact_hessian_) schur_steps_->invalidate_hessian();
    return schur_steps_->compute_direction(point, damping_scale_ * damping_);
  }
  initialize_diagonal(point);
  if (is_hessian_stale(point)) {
    hessian_.invalidate();
    approximation_ = choose_approximation(accuracy);
    approximation_ ? form_hessian(point) : hessian_.clear();
  }

  const std::vector<Index>& parameter_indices = scope_.working_set.parameter_indices;
  const LassoSubproblem subproblem{point.theta(parameter_indices),
                                   point.gradient(parameter_indices),
                                   get_objective().get_l1_weights()(parameter_indices)};
  Evaluation base;
  if (uses_exact_hessian_ || !approximation_) {
    base.sums = prepare_products(point);
    base.theta = point.theta;
  }
  DirectLassoSettings settings;
  if (uses_exact_hessian_) {
    settings.multiply_on_rows = make_hessian_product(base);
  } else if (policy_.is_subproblem_dominant() && accuracy != StepAccuracy::exact &&
             is_factor_expensive()) {
    settings.forcing = 1e-3;  // About 3% of the residual remains.
  }
  Vector direction = Vector::Zero(get_objective().size());
  direction(parameter_indices) =
      approximation_ ? hessian_.solve(subproblem, settings, get_objective().get_thread_pool())
                     : solve_matrix_free(base, point.value, subproblem);
  if (get_objective().get_output_count() > 1)
    remove_common_class_shift(get_objective(), point.theta, direction);
  return direction;
}

LossEvaluation::Result ProximalSteps::prepare_products(const Evaluation& point) {
  // The diagonal costs three passes, and a more recent one gains little.
  constexpr double diagonal_refresh_pass_count = 50;
  constexpr std::size_t top_row_count = 300;  // They are refactored after each change of signs.
  const bool is_nonquadratic = !get_objective().is_quadratic();
  const bool needs_diagonal =
      uses_woodbury_ ||
      (is_nonquadratic && get_pass_count() > pass_count_at_diagonal_ + diagonal_refresh_pass_count);
  Evaluation refreshed;
  refreshed.sums.curvature_cache = point.sums.curvature_cache;
  if (!needs_diagonal && !(is_nonquadratic && (damping_ > 0 || !point.sums.curvature_cache)))
    return std::move(refreshed.sums);

  Vector metric = Vector::Zero(uses_woodbury_ ? get_objective().get_shape().feature_count : 0);
  if (uses_woodbury_) metric(scope_.working_set.feature_indices).setOnes();
  LossEvaluation spec{.point = {.damping = damping_scale_ * damping_},
                      .computes_diagonal = needs_diagonal,
                      .caches_curvature = true};
  if (uses_woodbury_)
    spec.top_rows = {top_row_count, as_span(metric), scope_.working_set.feature_indices};
  refreshed.sums = get_objective().compute_sums(point.theta, std::move(spec));
  if (needs_diagonal) {
    scope_.diagonal = JacobiPreconditioner::from_evaluation(get_objective(), refreshed);
    pass_count_at_diagonal_ = get_pass_count();
  }
  return std::move(refreshed.sums);
}

bool ProximalSteps::should_copy_columns() const {
  const Shape& full_shape = get_objective().get_shape();
  return costs_.estimate_pass(working_set_shape_) <
         (full_shape.is_sparse ? 0.8 : 0.5) * costs_.estimate_pass(full_shape);
}

HessianOperator ProximalSteps::make_hessian_product(const Evaluation& base) {
  return [this, &base](const Vector& vector, Vector& product) {
    if (should_copy_columns())
      return get_objective().multiply_hessian(base, vector, product, &scope_.working_set);
    Vector full_vector = Vector::Zero(get_objective().size());
    full_vector(scope_.working_set.parameter_indices) = vector;
    Vector full_product;
    const double curvature = get_objective().multiply_hessian(base, full_vector, full_product);
    product = full_product(scope_.working_set.parameter_indices);
    return curvature;
  };
}

Vector ProximalSteps::solve_matrix_free(const Evaluation& base, double value,
                                        const LassoSubproblem& subproblem) {
  const Shape& full_shape = get_objective().get_shape();
  const std::vector<Index>& parameter_indices = scope_.working_set.parameter_indices;
  // Each step ends with a pass over all columns, so while products are cheap CG solves more
  // accurately.
  OrthantCgSettings settings{value, cg_damping_, uses_woodbury_ ? 1e-3 : 1e-6};
  if (uses_woodbury_) {
    settings.make_woodbury_preconditioner = [&](const Vector& diagonal_shift) {
      return WoodburyPreconditioner(
          base.sums.top_rows, as_vector(base.sums.diagonal)(parameter_indices),
          diagonal_shift + get_objective().get_l2_weights()(parameter_indices), nullptr,
          get_objective().get_thread_pool());
    };
  }
  const double previous_pass_count = get_pass_count();
  InexactStep result =
      minimize_with_orthant_cg(subproblem, make_hessian_product(base),
                               scope_.diagonal.select_features(scope_.working_set), settings);
  const double product_count = get_pass_count() - previous_pass_count;

  // More products suggest that the diagonal is a poor preconditioner.
  constexpr double high_product_count = 60;
  constexpr double min_retained_fraction = 0.3;
  constexpr double min_damping = 1e-3;
  const Shape& product_shape = should_copy_columns() ? working_set_shape_ : full_shape;
  product_cost_ = (product_cost_ + product_count * costs_.estimate_pass(product_shape)) / 2;
  uses_woodbury_ |= full_shape.is_sparse && product_count > high_product_count;
  const bool is_heavily_clipped = result.retained_decrease_fraction < min_retained_fraction;
  has_shortened_step_ |= is_heavily_clipped;
  cg_damping_ = is_heavily_clipped ? 4 * cg_damping_ : std::max(min_damping, cg_damping_ / 2);
  return std::move(result.step);
}

void ProximalSteps::record_step_length(double length) {
  has_shortened_step_ |= length < 1;
  // The exact Hessian of a quadratic gives a step of length 1, unless rounding error corrupts it.
  if (length != 1 && get_objective().is_quadratic() && approximation_ && approximation_->is_exact())
    uses_exact_hessian_ = true;
  if (!get_objective().is_quadratic()) update_damping(length);
}

// Rows of very high leverage need a damping far below the initial one, for many steps. So it
// changes by bounded factors, and resumes from where it was dropped.
void ProximalSteps::update_damping(double length) {
  // It increases faster than it decreases, since a shortened step wastes a linear solve.
  constexpr double increase_factor = 8;
  constexpr double decrease_factor = 4;
  constexpr double extended_decrease_factor = 10;  // An extended step shows an excess of damping.
  constexpr double resumed_range = 100;  // A resumed damping gets a few steps to decrease.
  if (length < short_step_length) {
    if (damping_ == 0) min_damping_ = std::min(min_damping_, resumed_damping_ / resumed_range);
    damping_ = damping_ > 0 ? std::min(1.0, increase_factor * damping_) : resumed_damping_;
  } else if (length >= 1 && damping_ > 0) {
    damping_ /= length > 1 ? extended_decrease_factor : decrease_factor;
    if (damping_ < min_damping_) resumed_damping_ = std::exchange(damping_, 0);
  }
}

void ProximalSteps::update_hessian(const Point& from, const Point& to) {
  if (schur_steps_) schur_steps_->record_step(from, to);
  if (!approximation_ || (get_objective().is_quadratic() && approximation_->is_exact())) return;
  const std::vector<Index>& indices = scope_.working_set.parameter_indices;
  const Vector step = to.theta(indices) - from.theta(indices);
  const Vector gradient_change = to.gradient(indices) - from.gradient(indices);
  const double step_curvature = step.dot(gradient_change);
  constexpr double slow_progress_ratio = 0.2;  // A good Hessian reduces sᵀy by far more per step.
  is_progress_slow_ =
      !(step_curvature < slow_progress_ratio * std::exchange(last_step_curvature_, step_curvature));
  if (!get_objective().is_quadratic())
    accumulated_margin_change_ += std::sqrt(std::max(0.0, step_curvature));

  // The update invalidates the factor, which can cost more than the steps that it saves.
  if (is_progress_slow_ || !is_factor_expensive())
    hessian_.apply_secant_update(step, gradient_change, get_objective().get_thread_pool());
}

void ProximalSteps::handle_penalty_change(bool has_l2_changed) {
  last_step_curvature_ = HUGE_VAL;
  initial_pass_count_ = get_pass_count();
  if (!has_l2_changed) return;
  scope_.diagonal = {};
  hessian_.invalidate();
}

void ProximalSteps::rescale_damping(const Evaluation& point) {
  // The damping is scaled for a loss near the null loss. Far below that, it would dominate the true
  // curvature.
  if (get_objective().get_loss_traits().is_classification)
    damping_scale_ = std::min(1.0, point.value / get_objective().get_null_loss_scale());
}

bool ProximalSteps::has_exceeded_factorization_cost() const {
  constexpr double typical_step_count = 10;
  const double step_cost = HessianApproximation().estimate_cost(costs_, working_set_shape_) +
                           estimate_direct_solve_cost(working_set_shape_.get_parameter_count());
  const double cost_so_far =
      (get_pass_count() - initial_pass_count_) * costs_.estimate_pass(working_set_shape_);
  return !uses_exact_hessian_ &&
         (is_step_cheap() ||
          (working_set_shape_.get_parameter_count() <= max_factored_parameter_count &&
           cost_so_far > typical_step_count * step_cost));
}

void ProximalSteps::use_exact_hessian() {
  uses_exact_hessian_ = true;
  hessian_.invalidate();
}

}  // namespace gradfit::solver
