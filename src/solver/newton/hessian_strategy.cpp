#include "solver/newton/hessian_strategy.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/newton/lbfgs_inverse.hpp"
#include "solver/newton/newton_cg_inverse.hpp"
#include "solver/solve.hpp"

namespace gradfit::solver {
namespace {

/// The typical pass count of Newton-CG. For a quadratic, each pass reduces the gap by about the
/// ratio of rows to columns, unless the L2 penalty bounds the condition number first.
double estimate_cg_passes(const Objective& objective) {
  constexpr double well_conditioned_passes = 60;
  const Shape& shape = objective.get_shape();
  if (!objective.is_quadratic() || shape.is_sparse) return well_conditioned_passes;
  const double ratio =
      static_cast<double>(shape.row_count) / static_cast<double>(shape.feature_count + 1);
  const Parameterization& parameterization = objective.get_parameterization();
  const double penalty_limited_passes =
      10 * std::sqrt(parameterization.mean_square.sum() / parameterization.l2.sum());
  return std::max(
      well_conditioned_passes,
      std::fmin(penalty_limited_passes, well_conditioned_passes / std::abs(std::log(ratio))));
}

double compute_parameters_per_row(const Shape& shape) {
  return static_cast<double>(shape.get_parameter_count()) / static_cast<double>(shape.row_count);
}

/// The pass limit of one CG solve if the Hessian is too large to factor. Beyond it, the fit stalls.
constexpr double max_cg_passes = 20000;

}  // namespace

HessianStrategy::HessianStrategy(Objective& objective, bool requires_exact)
    : objective_(objective), first_pass_(objective.get_pass_count()) {
  if (requires_exact) {
    set_approximation({});
  } else if (should_group()) {
    set_approximation({.grouping = objective.has_full_l2() ? Grouping::inexact : Grouping::exact});
  } else {
    choose_ungrouped_inverse();
  }
}

bool HessianStrategy::needs_rank() const {
  const Shape& shape = objective_.get_shape();
  return !objective_.has_full_l2() && shape.row_count > shape.feature_count;
}

bool HessianStrategy::should_group() const {
  if (!is_grouped_hessian_cheaper(objective_)) return false;
  // A sample represents rare levels poorly, so it needs about this many more passes.
  constexpr double extra_sample_passes = 4;
  const double passes = estimate_grouped_hessian(objective_).value() / objective_.estimate_pass();
  return (needs_rank() || passes < estimate_cg_passes(objective_)) &&
         (!can_factor() || passes < estimate_factorization_passes() + extra_sample_passes);
}

void HessianStrategy::choose_ungrouped_inverse() {
  if (can_factor() && (is_exact_hessian_cheap() || needs_rank() ||
                       estimate_factorization_passes() < estimate_cg_passes(objective_))) {
    const HessianApproximation approximation = choose_initial_approximation();
    if (!try_common_factors(approximation)) set_approximation(approximation);
    return;
  }
  approximation_.reset();
  inverse_ = std::make_unique<NewtonCgInverse>(
      objective_, can_factor() ? estimate_factorization_passes() : max_cg_passes);
}

bool HessianStrategy::can_factor() const {
  return objective_.get_shape().get_parameter_count() <= max_factored_parameter_count;
}

bool HessianStrategy::is_exact_hessian_cheap() const {
  return objective_.get_dataset().estimate_hessian() <= negligible_cycles;
}

double HessianStrategy::estimate_factorization_passes() const {
  const Shape& shape = objective_.get_shape();
  // Under softmax, block-Jacobi CG is nearly as effective, and several factorizations are needed.
  const double factorization_count = shape.output_count > 1 ? 8 : 1;
  return factorization_count *
         choose_initial_approximation().estimate_cost(objective_.get_cost_model(), shape) /
         objective_.estimate_pass();
}

HessianApproximation HessianStrategy::choose_initial_approximation() const {
  const Shape& shape = objective_.get_shape();
  const CostModel& costs = objective_.get_cost_model();
  const double pass_cost = objective_.estimate_pass();
  if (is_exact_hessian_cheap()) return {};
  if (objective_.is_quadratic()) {
    // A quadratic needs its Hessian once, and using all rows saves about five passes.
    const HessianApproximation single_precision{1, true};
    const double exact_cost = HessianApproximation().estimate_cost(costs, shape);
    if (const double cost = single_precision.estimate_cost(costs, shape); cost < 6 * pass_cost)
      return exact_cost < cost + pass_cost ? HessianApproximation() : single_precision;
  }
  constexpr double pass_budget = 1.25;  // A larger sample seldom saves another step.
  HessianApproximation approximation = HessianApproximation::make_sampled(
      costs, shape, hessian_rows_per_parameter, pass_budget * pass_cost, true);
  // Each step then reduces the gap 1,000-fold. The change of the curvature along the steps allows
  // little more.
  constexpr double max_rows_per_parameter = 1200;
  if (approximation.row_fraction < 1 && !objective_.is_quadratic()) {
    approximation.row_fraction = std::min(
        approximation.row_fraction, max_rows_per_parameter * compute_parameters_per_row(shape));
  }
  return approximation;
}

bool HessianStrategy::try_common_factors(const HessianApproximation& approximation) {
  const Shape& shape = objective_.get_shape();
  // Sampling rows that are not resident takes a whole pass.
  if (!objective_.is_quadratic() || shape.is_sparse ||
      !objective_.get_dataset().get_resident_rows())
    return false;
  constexpr double rows_per_parameter = 4;  // Estimates the gap to within a factor of about 2.
  const double parameters_per_row = compute_parameters_per_row(shape);
  const HessianApproximation small{rows_per_parameter * parameters_per_row, true};
  const auto estimate_cost = [&](const HessianApproximation& sample, double gap_ratio) {
    const double pass_count = 1 + std::log(default_tolerance) / std::log(gap_ratio);
    return sample.estimate_cost(objective_.get_cost_model(), shape) +
           pass_count * objective_.estimate_pass();
  };
  const double sampled_cost =
      estimate_cost(approximation, parameters_per_row * (1 / approximation.row_fraction - 1));
  constexpr double min_saving_ratio = 8;  // The estimate is wasted on most data.
  if (small.row_fraction >= approximation.row_fraction ||
      sampled_cost - estimate_cost(small, parameters_per_row) <
          min_saving_ratio * CommonFactors::estimate_cost(shape))
    return false;
  std::optional<CommonFactors> factors = CommonFactors::estimate(objective_);
  if (!factors) return false;
  constexpr double passes_per_direction = 0.5;  // They share one read of the rows.
  const double product_cost = passes_per_direction *
                              static_cast<double>(factors->directions.cols()) *
                              objective_.estimate_pass();
  if (estimate_cost(small, factors->gap_ratio) + product_cost > sampled_cost) return false;
  approximation_ = small;
  inverse_ = std::make_unique<LbfgsInverse>(objective_, small, std::move(factors));
  return true;
}

bool HessianStrategy::has_exceeded_factorization_cost() const {
  // A nonquadratic loss needs several factorizations. For softmax, `estimate_factorization_passes`
  // already includes them.
  const double factorization_count =
      objective_.is_quadratic() || objective_.get_output_count() > 1 ? 1 : 6;
  return is_iterative() && can_factor() && !inverse_->can_improve() &&
         objective_.get_pass_count() - first_pass_ >
             factorization_count * estimate_factorization_passes();
}

bool HessianStrategy::escalate_one_level() {
  if (is_grouped()) return false;  // It has all rows, so only its age can slow convergence.
  return can_factor() && set_approximation(approximation_ ? approximation_->make_more_accurate()
                                                          : choose_initial_approximation());
}

bool HessianStrategy::escalate_to_exact() {
  if (is_grouped()) return set_approximation({.grouping = Grouping::exact});
  return can_factor() && set_approximation({});
}

bool HessianStrategy::stop_grouping() {
  if (!is_grouped()) return false;
  choose_ungrouped_inverse();
  return true;
}

bool HessianStrategy::increase_accuracy() {
  // The cells exceed the memory budget, or are not finite.
  if (is_exact() && stop_grouping()) return true;
  return approximation_ && approximation_->single_precision
             ? set_approximation({approximation_->row_fraction})
             : escalate_to_exact();
}

bool HessianStrategy::set_approximation(const HessianApproximation& approximation) {
  if (approximation == approximation_) return false;
  approximation_ = approximation;
  inverse_ = std::make_unique<LbfgsInverse>(objective_, approximation);
  return true;
}

}  // namespace gradfit::solver
