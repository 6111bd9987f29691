#pragma once

#include <deque>
#include <functional>

#include "solver/function.hpp"

namespace gradfit::solver {

/// The recent steps and gradient changes with which L-BFGS corrects an initial inverse Hessian.
class SecantHistory {
 public:
  /// Multiplies by the initial inverse Hessian.
  using Solve = std::function<Vector(const Vector&)>;

  explicit SecantHistory(std::size_t max_pair_count) : max_pair_count_(max_pair_count) {}

  void clear() { pairs_.clear(); }
  /// Records the step `from` → `to`, unless its curvature is not positive.
  void add_pair(const Point& from, const Point& to);
  /// The factor that makes `solve` match the newest pair's curvature, or 1 if there is no pair.
  [[nodiscard]] double compute_initial_scale(const Solve& solve) const;
  /// Returns the L-BFGS step for `gradient`.
  [[nodiscard]] Vector compute_direction(const Vector& gradient, const Solve& solve) const;

 private:
  struct SecantPair {
    Vector step;
    Vector gradient_change;
    double curvature;
  };

  std::size_t max_pair_count_;
  std::deque<SecantPair> pairs_;  ///< The newest is first.
};

}  // namespace gradfit::solver
