#include "solver/newton/newton_cg_inverse.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/random.hpp"
#include "reduction/cost_model.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// A step that decreases the objective by this fraction changes the classes' curvature-weighted
/// means enough to recompute them.
constexpr double min_stale_relative_gap = 1e-2;

/// With fewer classes a pass is limited by reading X, so single precision would save nothing.
constexpr Index min_single_precision_class_count = 6;

}  // namespace

NewtonCgInverse::NewtonCgInverse(Objective& objective, double max_passes)
    : objective_(objective),
      max_passes_(max_passes),
      block_approximation_(
          BlockJacobiPreconditioner::choose_approximation(objective.get_dataset())),
      covariance_approximation_(SharedCovariancePreconditioner::choose_approximation(objective)),
      diagonal_pass_(objective.get_pass_count()),
      should_build_nystrom_(objective.get_output_count() == 1 && !objective.get_shape().is_sparse &&
                            objective.get_shape().row_count > objective.get_shape().feature_count),
      factor_pass_(diagonal_pass_),
      is_bound_certified_(objective.has_full_l2()),
      uses_single_precision_(objective.has_full_l2() && !objective.get_shape().is_sparse &&
                             objective.get_output_count() >= min_single_precision_class_count &&
                             objective.has_single_precision_range()) {
  if (is_shared_covariance_due()) lbfgs_phase_ = LbfgsPhase();
}

/// The CPU cycles spent since pass number `pass`. Rebuilding only after passes of equal cost bounds
/// the wasted work whether or not the rebuild helps.
double NewtonCgInverse::compute_cycles_since(double pass) const {
  return (objective_.get_pass_count() - pass) * objective_.estimate_pass();
}

std::size_t NewtonCgInverse::choose_woodbury_row_count() const {
  constexpr double min_pass_budget = 40;  // Well-conditioned problems converge within this.
  const double budget = std::max(compute_cycles_since(factor_pass_),
                                 predicted_saved_passes_ * objective_.estimate_pass());
  if (row_metric_.size() == 0 ||
      (!woodbury_ && budget < min_pass_budget * objective_.estimate_pass()))
    return 0;
  const std::size_t count =
      WoodburyPreconditioner::choose_row_count(objective_.get_dataset(), budget);
  // A quadratic's row curvatures are constant, so only many more rows justify a CG restart.
  const std::size_t min_count =
      objective_.is_quadratic() ? 2 * woodbury_row_count_ : woodbury_row_count_;
  return count >= min_count ? count : 0;
}

bool NewtonCgInverse::is_shared_covariance_due() const {
  constexpr double min_pass_budget = 10;  // It saves more than this even on easy problems.
  return covariance_approximation_ && !shared_covariance_ && !block_jacobi_ &&
         covariance_approximation_->estimate_cost(objective_.get_cost_model(),
                                                  objective_.get_shape().with_one_output()) <
             std::max(compute_cycles_since(factor_pass_),
                      min_pass_budget * objective_.estimate_pass());
}

bool NewtonCgInverse::is_block_jacobi_due() const {
  // A faster solve shows that the classes do have similar covariances.
  constexpr double min_iteration_count = 6;
  if (!block_approximation_ || (shared_covariance_ && last_iteration_count_ < min_iteration_count))
    return false;
  return compute_cycles_since(factor_pass_) >
         BlockJacobiPreconditioner::estimate_cost(objective_.get_dataset(), *block_approximation_);
}

bool NewtonCgInverse::update_penalty(const Evaluation& /*point*/) {
  inverse_bound_.resize(0);
  if (shared_covariance_) shared_covariance_->clear_factors();
  if (lbfgs_phase_) lbfgs_phase_ = LbfgsPhase();
  unverified_solve_count_ = 0;
  may_next_point_be_final_ = false;
  are_class_means_stale_ = true;
  return false;
}

void NewtonCgInverse::record_step_length(double length) {
  if (!lbfgs_phase_) return damping_controller_.record_step_length(length);
  if (length < DampingController::short_step_threshold) lbfgs_phase_.reset();
}

bool NewtonCgInverse::increase_precision() {
  const bool has_shortcuts = uses_single_precision_ || lbfgs_phase_;
  uses_single_precision_ = false;
  lbfgs_phase_.reset();
  return has_shortcuts;
}

LossEvaluation NewtonCgInverse::make_evaluation_spec(std::span<const double> curvatures) const {
  constexpr double passes_per_diagonal = 25;  // It costs 3 passes, and a new one gains little.
  LossEvaluation result;
  if (block_approximation_ && is_block_jacobi_due())
    result = block_approximation_->make_evaluation_spec(objective_, curvatures, true);
  if (const std::size_t row_count = choose_woodbury_row_count(); row_count > 0)
    result.top_rows = {row_count, as_span(row_metric_)};
  const bool is_diagonal_due = !block_jacobi_ && !woodbury_ &&
                               objective_.get_pass_count() > diagonal_pass_ + passes_per_diagonal;
  const bool are_class_means_due = shared_covariance_ && are_class_means_stale_ && !result.hessian;
  result.computes_diagonal =
      result.top_rows || are_class_means_due ||
      (!objective_.is_quadratic() && (!is_bound_certified_ || is_diagonal_due));
  // A damped step underestimates the gap, so damping is used only if the gradient alone bounds the
  // gap.
  if (is_bound_certified_ && !objective_.is_quadratic())
    result.point.damping = damping_controller_.get_damping();
  result.point.allows_single_precision = uses_single_precision_ && !may_next_point_be_final_;
  result.caches_curvature = !lbfgs_phase_;
  return result;
}

bool NewtonCgInverse::rebuild(Evaluation& point) {
  const Shape& shape = objective_.get_shape();
  const bool has_new_diagonal = !point.sums.diagonal.empty() || inverse_bound_.size() == 0;
  if (has_new_diagonal) rebuild_diagonal(point);
  // Centering decouples the intercepts, so their lower bound is their own curvature.
  inverse_bound_.tail(objective_.get_output_count()) =
      objective_.get_scaling().scale.back() * invert_or_zero(as_vector(point.sums.curvatures));
  if (!point.sums.hessian.empty()) {
    shared_covariance_.reset();
    block_jacobi_.emplace(objective_, point);
    factor_pass_ = objective_.get_pass_count();
  }
  if (is_shared_covariance_due()) {
    shared_covariance_.emplace(objective_, covariance_approximation_.value()).update(jacobi_);
  } else if (shared_covariance_ && has_new_diagonal) {
    shared_covariance_->update(jacobi_);
  }
  if (!point.sums.top_rows.empty()) {
    for (const ScaledRows& rows : point.sums.top_rows)
      woodbury_row_count_ = std::max(woodbury_row_count_, rows.size());
    predicted_saved_passes_ = 0;
    woodbury_.reset();
    if (WoodburyPreconditioner::has_dominant_rows(point.sums, shape)) {
      const Vector ridge =
          (objective_.get_l2_weights().array() > 0).select(objective_.get_l2_weights(), HUGE_VAL);
      woodbury_.emplace(std::move(point.sums.top_rows), as_vector(point.sums.diagonal), ridge,
                        &shape, objective_.get_thread_pool());
    }
    factor_pass_ = objective_.get_pass_count();
  }
  return true;
}

void NewtonCgInverse::rebuild_diagonal(const Evaluation& point) {
  const Vector& penalty = objective_.get_l2_weights();
  jacobi_ = JacobiPreconditioner::from_evaluation(objective_, point);
  diagonal_pass_ = objective_.get_pass_count();
  const Vector& diagonal = jacobi_.diagonal;
  inverse_diagonal_ =
      invert_or_zero(equalize_small_diagonal_entries(diagonal, penalty, objective_.get_shape()));
  inverse_bound_ = invert_or_zero(penalty.cwiseMax(min_relative_curvature * diagonal));
  const Index coefficient_count = objective_.size() - objective_.get_output_count();
  is_bound_certified_ =
      objective_.has_full_l2() &&
      (penalty - min_relative_curvature * diagonal).head(coefficient_count).minCoeff() >= 0;
  if (objective_.has_full_l2() && !block_approximation_ && !covariance_approximation_ &&
      row_metric_.size() == 0) {
    const Vector& l2 = objective_.get_parameterization().l2;
    row_metric_ = invert_or_zero(l2.head(l2.size() - 1)).cwiseSqrt();
  }
}

LinearSystem NewtonCgInverse::make_linear_system(const Evaluation& point,
                                                 const Vector* inverse_diagonal) {
  return {[this, &point](const Vector& direction, Vector& product) {
            return objective_.multiply_hessian(point, direction, product, nullptr,
                                               uses_single_precision_);
          },
          [this, inverse_diagonal](const Vector& residual, Vector& out) {
            if (inverse_diagonal != nullptr) {
              jacobi_.solve(residual, *inverse_diagonal, out);
            } else if (block_jacobi_) {
              block_jacobi_->solve(residual, out);
            } else if (shared_covariance_) {
              shared_covariance_->solve(residual, out);
            } else if (woodbury_) {
              woodbury_->solve(residual, out);
            } else {
              jacobi_.solve(residual, inverse_diagonal_, out);
            }
            center_classes(out, objective_.get_output_count());
          },
          choose_reorthogonalization_count(objective_.get_dataset())};
}

/// An upper bound on the decrease that further CG iterations could achieve.
double NewtonCgInverse::bound_remaining_decrease(const CgState& state) const {
  if (state.squared_residual_norm <=
      min_relative_squared_residual * objective_.get_null_loss_scale())
    return 0;
  return jacobi_.compute_centered_squared_norm(state.residual, inverse_bound_) / 2;
}

/// Whether to stop CG to build a better preconditioner, which discards the Krylov subspace.
/// `residual_history` is the minimum squared residual norm up to each iteration.
bool NewtonCgInverse::should_restart(const CgState& state, std::span<const double> residual_history,
                                     double gap_tolerance) {
  constexpr std::size_t period = 20;  // Enough iterations to estimate the convergence rate.
  constexpr double max_predicted_passes = 400;  // Convergence often accelerates.
  if (residual_history.size() % period != 0) return false;
  if (!objective_.is_quadratic()) return residual_history.size() > period && can_improve();
  const double convergence_rate =
      std::log(residual_history[residual_history.size() - 1 - period / 2] /
               residual_history.back()) /
      (period / 2.0);
  const double remaining_passes =
      std::log(bound_remaining_decrease(state) / gap_tolerance) / convergence_rate;
  // The factorization may cost half of the remaining passes, and also needs passes of its own.
  predicted_saved_passes_ =
      remaining_passes > 2 * period ? std::min(remaining_passes / 2, max_predicted_passes) : 0;
  return predicted_saved_passes_ > 0 && can_improve();
}

CgState NewtonCgInverse::build_nystrom_preconditioner(const Evaluation& point,
                                                      double gap_tolerance) {
  NystromApproximation nystrom(jacobi_);
  LinearSystem system = make_linear_system(point, &inverse_diagonal_);
  system.multiply = [&](const Vector& direction, Vector& product) {
    const double curvature = objective_.multiply_hessian(point, direction, product);
    nystrom.add_direction(product, curvature);
    return curvature;
  };
  CgState result =
      run_conjugate_gradients(system, -point.gradient, max_passes_, [&](const CgState& state) {
        return nystrom.is_full() || bound_remaining_decrease(state) <= gap_tolerance / 2;
      });
  if (nystrom.is_full())
    woodbury_ = std::move(nystrom).make_preconditioner(objective_.get_thread_pool());
  return result;
}

NewtonStep NewtonCgInverse::compute_lbfgs_step(const Evaluation& point, double bound,
                                               double gap_tolerance) {
  LbfgsPhase& phase = lbfgs_phase_.value();
  if (!phase.gaps.empty()) phase.history.add_pair(phase.last_point, point);
  phase.last_point = static_cast<const Point&>(point);
  double scale = 1;
  const SecantHistory::Solve solve = [&](const Vector& residual) {
    Vector solution;
    shared_covariance_.value().solve(residual, solution);
    center_classes(solution, objective_.get_output_count());
    if (scale < 1) solution *= scale;
    return solution;
  };
  // While the curvatures change fast, the preconditioner underestimates them along the step.
  // Measuring that costs a solve, so it stops once the scale is near 1.
  constexpr double min_negligible_scale = 0.8;
  if (are_class_means_stale_ || phase.last_scale < min_negligible_scale)
    scale = phase.last_scale = phase.history.compute_initial_scale(solve);
  Vector direction = phase.history.compute_direction(point.gradient, solve);
  const double gap = phase.gaps.emplace_back(-point.gradient.dot(direction) / 2);
  are_class_means_stale_ = gap > min_stale_relative_gap * point.value;

  // Newton-CG is faster if this many steps reduce the gap by less than this ratio.
  constexpr std::size_t step_count = 4;
  constexpr double max_gap_ratio = 0.25;
  const bool is_slow = phase.gaps.size() > step_count + 1 &&
                       !(gap < max_gap_ratio * phase.gaps[phase.gaps.size() - 1 - step_count]);
  // Below this, a single-precision gradient is mostly rounding error.
  constexpr double min_relative_gap = 1e-12;
  const bool is_at_noise_level = !(gap > min_relative_gap * point.value);
  const double bound_ratio = std::fmin(1, bound / std::exchange(phase.last_bound, bound));
  may_next_point_be_final_ = is_at_noise_level || bound_ratio * bound <= gap_tolerance;
  if (is_slow || is_at_noise_level) lbfgs_phase_.reset();
  return {std::move(direction), std::max(std::min(point.value, gap), 2 * gap_tolerance)};
}

CgState NewtonCgInverse::solve_newton_system(const Evaluation& point, double gap_tolerance) {
  // Solving slightly beyond `gap_tolerance` lets the next convergence test pass immediately.
  constexpr double tolerance_fraction = 0.5;
  std::vector<double> residual_history;
  const auto should_stop = [&](const CgState& state) {
    const bool is_solved =
        !objective_.is_quadratic() &&
        state.squared_residual_norm <=
            compute_squared_forcing_term(state.initial_squared_residual_norm / point.value) *
                state.initial_squared_residual_norm;
    residual_history.push_back(
        std::min(state.squared_residual_norm,
                 residual_history.empty() ? HUGE_VAL : residual_history.back()));
    if (state.decrease > gap_tolerance &&
        (is_solved || should_restart(state, residual_history, gap_tolerance)))
      return true;
    if (state.squared_residual_norm > 2 * gap_tolerance) return false;  // The bound is even larger.
    const double remaining_decrease = bound_remaining_decrease(state);
    // The caller tests the last step of a logistic fit for separation, so it must be solved too.
    const bool is_last = state.decrease + remaining_decrease <= gap_tolerance;
    if (is_last) return is_solved || objective_.is_quadratic();
    return remaining_decrease <= tolerance_fraction * gap_tolerance;
  };
  Vector rhs = -point.gradient;
  center_classes(rhs, objective_.get_output_count());
  return run_conjugate_gradients(make_linear_system(point, nullptr), std::move(rhs), max_passes_,
                                 should_stop);
}

NewtonStep NewtonCgInverse::compute_step(const Evaluation& point, double gap_tolerance) {
  // Without a certified bound, only double-precision CG can verify convergence.
  if (!is_bound_certified_) increase_precision();
  if (is_bound_certified_) {
    const double bound = jacobi_.compute_centered_squared_norm(point.gradient, inverse_bound_) / 2;
    if (bound <= gap_tolerance && !point.sums.is_damped && !point.allows_single_precision)
      return {Vector::Zero(objective_.size()), bound, true};
    // The bound for the intercepts requires their undamped curvature.
    if (bound <= gap_tolerance) damping_controller_ = {};
    if (lbfgs_phase_) return compute_lbfgs_step(point, bound, gap_tolerance);
  }
  if (std::exchange(should_build_nystrom_, false) && is_bound_certified_) {
    CgState initial_state = build_nystrom_preconditioner(point, gap_tolerance);
    if (initial_state.decrease > gap_tolerance)
      return {std::move(initial_state.solution), std::min(point.value, initial_state.decrease)};
  }
  CgState result = solve_newton_system(point, gap_tolerance);
  last_iteration_count_ = result.iteration_count;
  // No Newton step reduces the gap from this fraction to the default tolerance.
  constexpr double min_far_relative_gap = 1e-4;
  may_next_point_be_final_ =
      result.decrease <= std::max(min_far_relative_gap * point.value, gap_tolerance);
  are_class_means_stale_ = result.decrease > min_stale_relative_gap * point.value;
  const bool is_unverified = uses_single_precision_ || point.allows_single_precision;
  // A damped point cannot be certified, so the point that should be final gets no damping.
  if (is_unverified && point.sums.is_damped && bound_remaining_decrease(result) <= gap_tolerance)
    damping_controller_ = {};
  // The gradient's bound has failed to certify the optimum, or rounding error has broken CG.
  constexpr int max_unverified_solve_count = 3;
  if (is_unverified && result.decrease <= gap_tolerance) ++unverified_solve_count_;
  if (!result.is_finished || unverified_solve_count_ >= max_unverified_solve_count)
    uses_single_precision_ = false;
  if (point.sums.is_damped || is_unverified)
    return {std::move(result.solution), std::max(result.decrease, 2 * gap_tolerance)};
  const double remaining_decrease =
      result.decrease > gap_tolerance ? 0 : bound_remaining_decrease(result);
  return {std::move(result.solution), std::min(point.value, result.decrease + remaining_decrease)};
}

Collinearity NewtonCgInverse::find_collinearity(const Evaluation& point) {
  if (objective_.has_l2()) return {};
  // Solving H x = H v recovers v except for its component in the null space.
  const Index output_count = objective_.get_output_count();
  const Evaluation origin =
      objective_.evaluate(Vector::Zero(objective_.size()), {.caches_curvature = true});
  const JacobiPreconditioner saved_jacobi =
      std::exchange(jacobi_, JacobiPreconditioner::from_evaluation(objective_, origin));
  const Vector inverse_diagonal = invert_or_zero(jacobi_.diagonal);
  const auto project_onto_range = [&](const Vector& vector, const Vector& inverse) {
    Vector rhs;
    objective_.multiply_hessian(origin, vector, rhs);
    return run_conjugate_gradients(make_linear_system(origin, &inverse), std::move(rhs),
                                   max_passes_, [](const CgState& state) {
                                     return state.squared_residual_norm <=
                                            min_relative_curvature * min_relative_curvature *
                                                state.initial_squared_residual_norm;
                                   });
  };
  Random random(0);
  const Vector unit = inverse_diagonal.cwiseSqrt();
  Vector probe = unit.unaryExpr([&](double scale) { return scale * random.draw_normal(); });
  center_classes(probe, output_count);
  const CgState projection = project_onto_range(probe, inverse_diagonal);

  // A collinear column keeps about all of its probe entry; the others keep only rounding error, far
  // below this fraction.
  constexpr double min_null_fraction = 1e-5;
  Collinearity result;
  const Vector& weight = objective_.get_parameterization().penalty_scale;
  const Vector null_component =
      compute_margin_sensitivity(probe - projection.solution, output_count);
  Vector metric = inverse_diagonal;
  double reference = 0;
  for (Index j = 0; j + 1 < null_component.size() && projection.is_finished; ++j) {
    if (!(null_component[j] > min_null_fraction * unit[j * output_count])) continue;
    if (result.feature_indices.empty()) reference = weight[j] * unit[j * output_count];
    result.feature_indices.push_back(j);
    metric.segment(j * output_count, output_count).setConstant(std::pow(reference / weight[j], 2));
  }
  if (!result.feature_indices.empty()) {
    result.redundant_count.reset();
    // CG started from zero converges to the minimum-norm solution in the preconditioner's metric.
    CgState least_norm_state = project_onto_range(point.theta, metric);
    if (least_norm_state.is_finished)
      result.least_norm_theta = std::move(least_norm_state.solution);
  }
  jacobi_ = saved_jacobi;
  return result;
}

}  // namespace gradfit::solver
