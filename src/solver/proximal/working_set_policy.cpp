#include "solver/proximal/working_set_policy.hpp"

#include <algorithm>

#include "reduction/cost_model.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/proximal/lasso_subproblem.hpp"

namespace gradfit::solver {
namespace {

/// Returns the feature count whose Hessian costs about one pass. A smaller working set would save
/// no time.
std::size_t compute_min_working_set_size(const Objective& objective) {
  const Shape& full_shape = objective.get_shape();
  const double budget =
      std::max(objective.get_cost_model().estimate_pass(full_shape), negligible_cycles / 10);
  Shape shape = full_shape;
  for (shape.feature_count = 8; shape.feature_count < full_shape.feature_count;
       shape.feature_count += shape.feature_count / 4) {
    shape.entries_per_row =
        std::min(full_shape.entries_per_row, static_cast<double>(shape.feature_count));
    const double sampled_row_count =
        hessian_rows_per_parameter * static_cast<double>(shape.get_parameter_count());
    const double row_fraction =
        objective.is_quadratic()
            ? 1
            : std::min(1.0, sampled_row_count / static_cast<double>(shape.row_count));
    if (objective.get_cost_model().estimate_hessian(shape, row_fraction) +
            estimate_direct_solve_cost(shape.get_parameter_count()) >
        budget)
      break;
  }
  return shape.feature_count;
}

/// Returns the largest number of features that can be in the support of a unique optimum.
std::size_t compute_max_support_size(const Objective& objective) {
  const Shape& shape = objective.get_shape();
  if (objective.has_l2()) return shape.feature_count;
  return std::min(shape.feature_count,
                  shape.row_count * std::max<std::size_t>(1, shape.output_count - 1));
}

bool can_subproblem_dominate(const Objective& objective) {
  const Shape& shape = objective.get_shape();
  return !shape.is_sparse && 2 * shape.feature_count > shape.row_count &&
         estimate_direct_solve_cost(std::min(shape.feature_count, shape.row_count)) >
             std::max(objective.estimate_pass(), negligible_cycles);
}

}  // namespace

WorkingSetPolicy::WorkingSetPolicy(const Objective& objective)
    : objective_(objective),
      is_subproblem_dominant_(can_subproblem_dominate(objective)),
      min_size_(compute_min_working_set_size(objective)) {
  // Continuation needs a pass per penalty anyway, so a larger set would not save one.
  if (is_subproblem_dominant_) min_size_ -= min_size_ / 3;
}

std::size_t WorkingSetPolicy::choose_size(const WorkingSetCandidates& candidates,
                                          bool has_shortened_step) const {
  const Shape& shape = objective_.get_shape();
  const std::size_t support_size = candidates.get_support_size();
  // Sparse columns are nearly uncorrelated, so most with a large gradient do enter the support.
  std::size_t added_count = (shape.is_sparse && !has_shortened_step ? 3 : 1) * support_size;
  if (needs_continuation()) {
    // Near the optimum few features enter, and only those whose gradient is near their penalty. A
    // spare sparse feature is cheap, because it has few entries.
    constexpr std::size_t features_per_violation = 4;
    constexpr std::size_t support_per_spare_feature = 10;
    const double min_l1_ratio = shape.is_sparse ? 0.7 : 0.9;
    added_count = std::min({added_count, candidates.count_above(min_l1_ratio),
                            features_per_violation * candidates.count_above(1) +
                                support_size / support_per_spare_feature});
  }
  if (!is_subproblem_dominant_) return std::max(support_size + added_count, min_size_);

  const std::size_t max_size = compute_max_support_size(objective_);
  if (max_size < shape.feature_count) {
    // The support grows ever more slowly as it approaches its limit, but keeps exchanging features.
    constexpr double exchanged_fraction = 0.15;
    constexpr double growth_fraction = 0.4;
    const std::size_t free_count = max_size - std::min(max_size, support_size);
    added_count = std::min(
        added_count, static_cast<std::size_t>(exchanged_fraction * static_cast<double>(max_size) +
                                              growth_fraction * static_cast<double>(free_count)));
  }
  // Omitting fewer features would save less than one more change of the set costs.
  constexpr double max_selected_fraction = 0.8;
  const std::size_t size = std::max(support_size + added_count, min_size_);
  return static_cast<double>(size) >
                 max_selected_fraction * static_cast<double>(shape.feature_count)
             ? shape.feature_count
             : size;
}

std::size_t WorkingSetPolicy::choose_path_size(const WorkingSetCandidates& forecast) {
  constexpr double min_l1_ratio = 0.92;  // Allows for the error of the forecast.
  // So few features cost far less than repeating a segment that missed one.
  constexpr std::size_t min_added_count = 50;
  // Correlated columns have large gradients together, although few of them enter the support.
  const std::size_t max_added_count = 4 * min_added_count + forecast.get_support_size();
  return forecast.get_support_size() +
         std::clamp(forecast.count_above(min_l1_ratio), min_added_count, max_added_count);
}

}  // namespace gradfit::solver
