#include "solver/proximal/exact_sign_penalty.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "solver/newton/line_search.hpp"
#include "solver/proximal/proximal_steps.hpp"

namespace gradfit::solver {

bool has_only_sign_constraints(std::span<const Interval> bounds) {
  return std::ranges::all_of(bounds, [](Interval bound) {
    return (bound.low == 0 || std::isinf(bound.low)) && (bound.high == 0 || std::isinf(bound.high));
  });
}

ExactSignPenalty::ExactSignPenalty(std::span<const Interval> bounds, const Vector& diagonal,
                                   double loss)
    : l1(Vector::Zero(diagonal.size())), linear_term(l1) {
  for (Index j = 0; j < std::ssize(bounds); ++j) {
    const double half_weight = std::sqrt(2 * diagonal[j] * loss);
    const double negative_weight = bounds[j].low == 0 ? half_weight : 0;
    const double positive_weight = bounds[j].high == 0 ? half_weight : 0;
    l1[j] = positive_weight + negative_weight;
    linear_term[j] = positive_weight - negative_weight;
  }
}

Vector minimize_with_exact_sign_penalty(const Objective& objective, Evaluation current,
                                        std::span<const Interval> bounds, double tolerance) {
  constexpr int max_step_count = 50;  // Twice what an exact fit of wide data takes.
  const ExactSignPenalty sign_penalty(
      bounds, current.sums.sum_curvatures() * objective.get_parameterization().mean_square,
      current.value);
  Objective penalized = objective.with_sign_penalty(sign_penalty.l1, sign_penalty.linear_term);
  current.gradient += sign_penalty.linear_term;
  ProximalSteps steps(penalized);
  for (int step = 0; step < max_step_count; ++step) {
    steps.update_working_set(current);
    std::optional<LineSearchResult> next = run_line_search(
        penalized, current, steps.compute_direction(current), steps.get_evaluation_spec());
    if (!next) break;
    steps.record_step_length(next->length);
    steps.update_hessian(current, next->point);
    const double decrease = current.value - next->point.value;
    current = std::move(next->point);
    if (std::min(decrease, current.value) <= tolerance * objective.get_gap_scale(current.value))
      break;
  }
  return std::move(current.theta);
}

}  // namespace gradfit::solver
