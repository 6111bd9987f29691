#include "solver/proximal/path_lookahead.hpp"

#include <algorithm>
#include <utility>

namespace gradfit::solver {

std::span<const Penalty> PathLookahead::select_segment(std::span<const Penalty> penalties) const {
  // The pass for this many gradients is limited by arithmetic, so more would share nothing.
  constexpr std::size_t max_segment_size = 12;
  // Further ahead, the forecast misses features.
  constexpr double min_l1_ratio = 0.7;
  const std::size_t max_size =
      std::min(penalties.size(), pending.empty() ? max_segment_size : pending.size());
  std::size_t size = 1;
  while (size < max_size && penalties[size].l1 > min_l1_ratio * penalties.front().l1) ++size;
  return penalties.first(size);
}

Vector PathLookahead::forecast_gradient(const Vector& gradient,
                                        std::span<const Penalty> segment) const {
  Vector forecast = gradient.cwiseAbs();
  const auto include_gradient = [&](const Vector& other_gradient, double l1) {
    forecast = forecast.cwiseMax(segment.front().l1 / l1 * other_gradient.cwiseAbs());
  };
  for (const PathSolution& solution : pending)
    include_gradient(solution.point.gradient, solution.l1);
  if (!pending.empty()) return forecast;

  // Between changes of the support, the gradient of a quadratic is linear in the penalty.
  Vector last_gradient = gradient;
  if (!accepted_.empty() && accepted_.front().l1 > accepted_.back().l1) {
    const PathSolution& older = accepted_.front();
    const PathSolution& newer = accepted_.back();
    last_gradient += (newer.l1 - segment.back().l1) / (older.l1 - newer.l1) *
                     (newer.point.gradient - older.point.gradient);
  }
  include_gradient(last_gradient, segment.back().l1);
  return forecast;
}

void PathLookahead::advance_penalty() {
  // A slope over two intervals depends less on single changes of the support.
  constexpr std::size_t max_accepted_count = 3;
  if (pending.empty()) return accepted_.clear();
  accepted_.push_back(std::move(pending.front()));
  pending.pop_front();
  if (accepted_.size() > max_accepted_count) accepted_.pop_front();
}

}  // namespace gradfit::solver
