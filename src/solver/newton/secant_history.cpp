#include "solver/newton/secant_history.hpp"

#include <utility>
#include <vector>

namespace gradfit::solver {

void SecantHistory::add_pair(const Point& from, const Point& to) {
  SecantPair pair{to.theta - from.theta, to.gradient - from.gradient, 0};
  pair.curvature = pair.step.dot(pair.gradient_change);
  if (!(pair.curvature > 0)) return;
  if (pairs_.size() == max_pair_count_) pairs_.pop_back();
  pairs_.push_front(std::move(pair));
}

double SecantHistory::compute_initial_scale(const Solve& solve) const {
  if (pairs_.empty()) return 1;
  const SecantPair& pair = pairs_.front();
  return pair.curvature / pair.gradient_change.dot(solve(pair.gradient_change));
}

Vector SecantHistory::compute_direction(const Vector& gradient, const Solve& solve) const {
  // The two-loop recursion.
  Vector direction = -gradient;
  std::vector<double> alphas;
  for (const SecantPair& pair : pairs_) {
    alphas.push_back(pair.step.dot(direction) / pair.curvature);
    direction -= alphas.back() * pair.gradient_change;
  }
  direction = solve(direction);
  for (std::size_t k = pairs_.size(); k-- > 0;) {
    const SecantPair& pair = pairs_[k];
    direction += (alphas[k] - pair.gradient_change.dot(direction) / pair.curvature) * pair.step;
  }
  return direction;
}

}  // namespace gradfit::solver
