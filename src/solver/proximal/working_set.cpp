#include "solver/proximal/working_set.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "solver/proximal/duality_gap.hpp"

namespace gradfit::solver {

WorkingSetCandidates::WorkingSetCandidates(const Objective& objective, const Evaluation& point,
                                           const Vector& diagonal)
    : shape_(objective.get_shape()) {
  const std::size_t feature_count = shape_.feature_count;
  const Index output_count = objective.get_output_count();
  // With many features, those whose gradient is below this fraction of their penalty are not
  // ranked.
  constexpr std::size_t large_feature_count = 1000;
  const double screening_fraction = feature_count > large_feature_count ? 0.5 : -1;
  const CenteredGradient gradient(objective, point);
  const Vector& l1 = objective.get_l1_weights();
  for (std::size_t j = 0; j <= feature_count; ++j) {
    const bool is_unpenalized = objective.is_unpenalized(j);
    Candidate candidate{.feature = j, .kkt_violation = is_unpenalized ? infinity : -infinity};
    bool is_candidate = j == feature_count || is_unpenalized;
    for (Index k = 0, i = j * output_count; k < output_count; ++k, ++i) {
      const double partial = gradient(j, k);
      if (point.theta[i] == 0 && std::abs(partial) <= screening_fraction * l1[i]) continue;
      is_candidate = true;
      candidate.l1_ratio = std::fmax(candidate.l1_ratio, std::abs(partial) / l1[i]);
      if (point.theta[i] != 0) candidate.kkt_violation = infinity;
      if (!(diagonal[i] >= min_normal)) continue;
      const double subgradient = compute_min_norm_subgradient(point.theta[i], partial, l1[i]);
      candidate.predicted_decrease += subgradient * subgradient / diagonal[i];
      candidate.kkt_violation =
          std::max(candidate.kkt_violation, (std::abs(partial) - l1[i]) / std::sqrt(diagonal[i]));
    }
    if (is_candidate) candidates_.push_back(candidate);
    support_size_ += j < feature_count && candidate.kkt_violation == infinity ? 1 : 0;
  }
}

FeatureSubset WorkingSetCandidates::select_working_set(std::size_t count) const {
  std::vector<std::pair<double, std::size_t>> ranked;
  for (const Candidate& candidate : std::span(candidates_).first(candidates_.size() - 1))
    ranked.emplace_back(-candidate.kkt_violation, candidate.feature);
  if (count < ranked.size()) {
    std::ranges::nth_element(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(count));
    ranked.resize(count);
  }
  std::vector features(std::from_range, ranked | std::views::values);
  std::ranges::sort(features);
  return make_feature_subset(shape_, std::move(features));
}

std::size_t WorkingSetCandidates::count_above(double l1_ratio) const {
  return std::ranges::count_if(
      std::span(candidates_).first(candidates_.size() - 1), [&](const Candidate& candidate) {
        return candidate.kkt_violation < infinity && candidate.l1_ratio > l1_ratio;
      });
}

bool WorkingSetCandidates::is_working_set_stale(const FeatureSubset& subset) const {
  // Below this ratio, a step within `subset` is nearly as good, and may remove the other features'
  // KKT violations.
  constexpr double max_outside_ratio = 0.1;
  double inside_decrease = 0;
  double outside_decrease = 0;
  auto next = subset.feature_indices.begin();
  for (const Candidate& candidate : candidates_) {
    while (next != subset.feature_indices.end() && *next < candidate.feature) ++next;
    const bool is_inside = candidate.feature == shape_.feature_count ||
                           (next != subset.feature_indices.end() && *next == candidate.feature);
    (is_inside ? inside_decrease : outside_decrease) += candidate.predicted_decrease;
  }
  return outside_decrease > max_outside_ratio * inside_decrease;
}

double WorkingSetCandidates::find_l1_multiplier(std::size_t count) const {
  std::vector<double> ratios;
  for (const Candidate& candidate : std::span(candidates_).first(candidates_.size() - 1)) {
    if (candidate.l1_ratio > 1 && std::isfinite(candidate.l1_ratio))
      ratios.push_back(candidate.l1_ratio);
  }
  if (ratios.size() <= count) return 1;
  const auto nth = ratios.begin() + static_cast<std::ptrdiff_t>(count);
  std::nth_element(ratios.begin(), nth, ratios.end(), std::greater());
  return *nth;
}

FeatureSubset make_feature_subset(const Shape& shape, std::vector<std::size_t> features) {
  // A pass would read an empty list as all features.
  if (features.empty() && shape.feature_count > 0) features.push_back(0);
  FeatureSubset subset{std::move(features), {}};
  const auto add_parameters = [&](std::size_t j) {
    for (std::size_t k = 0; k < shape.output_count; ++k)
      subset.parameter_indices.push_back(static_cast<Index>(j * shape.output_count + k));
  };
  std::ranges::for_each(subset.feature_indices, add_parameters);
  add_parameters(shape.feature_count);
  return subset;
}

FeatureSubset select_all_features(const Shape& shape) {
  return make_feature_subset(shape, {std::from_range, std::views::iota(0UZ, shape.feature_count)});
}

Shape compute_subset_shape(const Objective& objective, const FeatureSubset& subset) {
  Shape shape = objective.get_shape();
  shape.feature_count = subset.feature_indices.size();
  shape.entries_per_row = objective.get_parameterization().density(subset.feature_indices).sum();
  return shape;
}

}  // namespace gradfit::solver
