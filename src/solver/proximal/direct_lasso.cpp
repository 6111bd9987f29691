#include <Eigen/Cholesky>
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "linalg/cholesky.hpp"
#include "reduction/cost_model.hpp"
#include "solver/newton/line_search.hpp"
#include "solver/proximal/duality_gap.hpp"
#include "solver/proximal/lasso_subproblem.hpp"

namespace gradfit::solver {
namespace {

/// An active-set lasso solver on an explicit Hessian. It alternates coordinate descent, which
/// changes the support, with Newton steps on the support.
class DirectLassoSolver {
 public:
  DirectLassoSolver(const LassoSubproblem& subproblem, const SquareMatrix& hessian,
                    const DirectLassoSettings& settings, ThreadPool& thread_pool)
      : hessian_(hessian),
        multiply_on_rows_(settings.multiply_on_rows),
        forcing_(settings.forcing),
        l1_(subproblem.l1),
        thread_pool_(thread_pool),
        theta_(subproblem.theta),
        step_(Vector::Zero(theta_.size())),
        x_(subproblem.theta),
        gradient_(subproblem.gradient),
        diagonal_(hessian.diagonal()),
        inverse_diagonal_(invert_or_zero(diagonal_)),
        factor_(settings.factor != nullptr ? *settings.factor : own_factor_) {}

  /// Returns the step from the start of the subproblem to its minimum.
  Vector compute_step() && {
    constexpr int max_round_count = 50;  // The caller's next step continues from the result.
    const double residual_tolerance = forcing_ * compute_squared_residual();
    // Along a path, this Newton step follows the solution to the next change of the support.
    bool has_optimal_support = factor_.is_reusable();
    if (has_optimal_support) minimize_on_support();
    for (int round = 0; round < max_round_count; ++round) {
      if (!sweep_coordinates(has_optimal_support) && has_optimal_support) break;
      if (run_coordinate_descent(residual_tolerance)) break;
      minimize_on_support();
      has_optimal_support = true;
    }
    return std::move(step_);
  }

 private:
  /// Adds `factor` times column `j` of the Hessian to `sum`.
  void add_column(Index j, double factor, Vector& sum) const {
    linalg::axpy(factor, hessian_.col(j).data(), sum.size(), sum.data());
  }

  void move_coefficient(Index j, double delta) { x_[j] = theta_[j] + (step_[j] += delta); }
  void zero_coefficient(Index j) {
    step_[j] = -theta_[j];
    x_[j] = 0;
  }

  [[nodiscard]] double compute_subgradient(Index j) const {
    return compute_min_norm_subgradient(x_[j], gradient_[j], l1_[j]);
  }

  /// Returns the squared norm of the minimum-norm subgradient, on a unit diagonal.
  [[nodiscard]] double compute_squared_residual() const {
    double sum = 0;
    for (Index j = 0; j < x_.size(); ++j)
      sum += compute_subgradient(j) * inverse_diagonal_[j] * compute_subgradient(j);
    return sum;
  }

  [[nodiscard]] bool is_in_support(Index j) const {
    return (x_[j] != 0 || l1_[j] == 0) && diagonal_[j] >= min_normal;
  }

  /// Sets `support_` to the nonzero or unpenalised coefficients.
  void update_support() {
    support_.clear();
    for (Index j = 0; j < x_.size(); ++j) {
      if (is_in_support(j)) support_.push_back(j);
    }
  }

  /// Runs one sweep of coordinate descent, with `skips_support` only over the zero coefficients.
  /// Returns whether any sign changed.
  bool sweep_coordinates(bool skips_support) {
    // The gradient of a duplicate of a support column equals its penalty, and rounding must not add
    // it to the support.
    constexpr double tie_factor = 1 + 1e-12;
    thread_pool_.check_interrupt();
    bool has_sign_changed = false;
    for (Index j = 0; j < x_.size(); ++j) {
      const double curvature = diagonal_[j];
      if (!(curvature >= min_normal) || (skips_support && is_in_support(j))) continue;
      if (x_[j] == 0 && std::abs(gradient_[j]) <= tie_factor * l1_[j]) continue;
      const double next = soft_threshold(x_[j] - gradient_[j] / curvature, l1_[j] / curvature);
      const double delta =
          next == 0 ? -x_[j]
                    : -compute_min_norm_subgradient(next, gradient_[j], l1_[j]) / curvature;
      has_sign_changed |= l1_[j] > 0 && (next == 0 || x_[j] == 0 || (next > 0) != (x_[j] > 0));
      add_column(j, delta, gradient_);
      next == 0 ? zero_coefficient(j) : move_coefficient(j, delta);
    }
    return has_sign_changed;
  }

  /// Sweeps correct wrong signs cheaply, so they repeat until the signs are stable, or until they
  /// have cost as much as updating the factor. Returns whether they reached `residual_tolerance`.
  bool run_coordinate_descent(double residual_tolerance) {
    constexpr Index sweeps_per_extrapolation = 5;  // The choice of Bertrand and Massias (2021).
    constexpr int max_stable_sweep_count = 3;
    update_support();
    // A sweep is limited by cache bandwidth. If it can replace the exact solve, it is worth more.
    const double sweep_cost =
        static_cast<double>(x_.size()) * (static_cast<double>(support_.size()) + 25);
    const double budget = factor_.estimate_update(support_) * (forcing_ > 0 ? 2 : 1);
    const auto max_sweep_count = static_cast<Index>(budget / sweep_cost);
    DenseMatrix changes(x_.size(), sweeps_per_extrapolation);
    int stable_sweep_count = 0;
    for (Index sweep = 0; sweep < max_sweep_count; ++sweep) {
      auto change = changes.col(sweep % sweeps_per_extrapolation);
      change = -step_;
      stable_sweep_count = sweep_coordinates(false) ? 0 : stable_sweep_count + 1;
      change += step_;
      if (forcing_ > 0 ? compute_squared_residual() <= residual_tolerance
                       : stable_sweep_count == max_stable_sweep_count)
        return forcing_ > 0;
      if ((sweep + 1) % sweeps_per_extrapolation == 0) extrapolate_sweeps(changes);
    }
    return false;
  }

  /// Anderson acceleration: searches towards the affine combination
  /// of the last iterates whose `changes` cancel best.
  void extrapolate_sweeps(const DenseMatrix& changes) {
    constexpr double relative_ridge = 1e-12;  // Successive changes become nearly parallel.
    const Index count = changes.cols();
    SquareMatrix products(count, count);
    for (Index a = 0; a < count; ++a) {
      const Vector weighted = changes.col(a).cwiseProduct(diagonal_);
      for (Index b = 0; b < count; ++b)
        products(a, b) = linalg::dot(weighted.data(), changes.col(b).data(), x_.size());
    }
    products.diagonal() *= 1 + relative_ridge;
    const Vector weights = products.llt().solve(Vector::Ones(count));
    Vector direction = Vector::Zero(x_.size());
    for (Index a = 1; a < count; ++a)
      direction -= weights.head(a).sum() / weights.sum() * changes.col(a);
    if (!direction.allFinite()) return;
    for (Index j = 0; j < x_.size(); ++j) {
      if (!is_in_support(j)) direction[j] = 0;
    }
    search_projected_path(direction, directional_derivative_tolerance, false);
  }

  /// Returns the rounding error of curvatures on the support, relative to the Hessian's diagonal.
  [[nodiscard]] double estimate_relative_error() const {
    return 2e-16 * std::sqrt(static_cast<double>(support_.size()) + 10);
  }

  /// Recomputes the support and factors its Hessian. With `holds_dependent_constant`, nearly
  /// dependent coefficients are held fixed, and their indices are returned. Otherwise a small ridge
  /// is added, so a step along such a direction is long and ends where a coefficient reaches zero.
  std::vector<Index> factor_support(bool holds_dependent_constant) {
    update_support();
    if (holds_dependent_constant) return factor_.update(hessian_, support_, thread_pool_);
    factor_.factorize_with_ridge(hessian_, support_, 20 * estimate_relative_error(), thread_pool_);
    return {};
  }

  /// Sets `product` to H times `direction`. Returns directionᵀ H direction.
  double multiply(const Vector& direction, Vector& product, bool uses_rows) const {
    if (uses_rows) return multiply_on_rows_(direction, product);
    constexpr Index min_slice_size = 256;  // A slice then takes tens of microseconds.
    const Index size = x_.size();
    const Index slice_count =
        std::bit_floor<std::size_t>(std::max<Index>(1, size / min_slice_size));
    product = Vector::Zero(size);
    thread_pool_.for_each(slice_count, [&](std::size_t slice) {
      const Index first = size * static_cast<Index>(slice) / slice_count;
      const Index count = size * static_cast<Index>(slice + 1) / slice_count - first;
      Vector sums = Vector::Zero(count);
      for (Index j = 0; j < size; ++j) {
        if (direction[j] != 0)
          linalg::axpy(direction[j], hessian_.col(j).data() + first, count, sums.data());
      }
      product.segment(first, count) = sums;
    });
    return compute_curvature(direction, product);
  }

  /// Returns the curvature that `direction` would have if the Hessian were its diagonal.
  [[nodiscard]] double compute_diagonal_curvature(const Vector& direction) const {
    return direction.cwiseProduct(diagonal_).dot(direction);
  }

  /// Returns directionᵀ `product`, but at least its rounding error.
  [[nodiscard]] double compute_curvature(const Vector& direction, const Vector& product) const {
    return std::max(direction.dot(product),
                    estimate_relative_error() * compute_diagonal_curvature(direction));
  }

  /// Returns the negative subgradient on the support, and 0 elsewhere.
  [[nodiscard]] Vector compute_support_residual() const {
    return Vector::NullaryExpr(
        x_.size(), [&](Index j) { return is_in_support(j) ? -compute_subgradient(j) : 0; });
  }

  /// Returns the Newton direction on the support. With `multiply_on_rows_` it runs CG,
  /// preconditioned by the factor, and stops when a coefficient changes sign.
  [[nodiscard]] Vector compute_newton_direction() const {
    if (!multiply_on_rows_) return factor_.solve(compute_support_residual());
    // CG needs about one step per low-curvature direction.
    constexpr std::size_t max_step_count = 20;
    const auto apply_inverse = [&](const Vector& residual, Vector& out) {
      out = factor_.solve(residual);
    };
    const auto multiply_on_support = [&](const Vector& vector, Vector& product) {
      return std::max(multiply_on_rows_(vector, product),
                      std::pow(estimate_relative_error(), 2) * compute_diagonal_curvature(vector));
    };
    const auto should_stop = [&](const CgState& iterate) {
      constexpr double relative_tolerance = 1e-12;
      return (l1_.array() > 0 && x_.array() * (x_ + iterate.solution).array() < 0).any() ||
             iterate.squared_residual_norm <=
                 relative_tolerance * iterate.initial_squared_residual_norm;
    };
    return run_conjugate_gradients({multiply_on_support, apply_inverse, max_step_count},
                                   compute_support_residual(), max_step_count, should_stop)
        .solution;
  }

  /// Low-curvature directions are handled last, because their long steps would amplify the rounding
  /// error of the others.
  void minimize_on_support() {
    if (!take_newton_steps(true)) take_newton_steps(false);
  }

  /// Whether the subgradient at each of `indices` is within `tolerance` times the smallest L1
  /// penalty of the support. Both are taken on a unit diagonal.
  [[nodiscard]] bool are_optimal(const std::vector<Index>& indices, double tolerance) const {
    double min_penalty = infinity;
    for (const Index j : support_) {
      if (l1_[j] > 0) min_penalty = std::min(min_penalty, l1_[j] * std::sqrt(inverse_diagonal_[j]));
    }
    return std::ranges::all_of(indices, [&](Index j) {
      return std::abs(compute_subgradient(j)) * std::sqrt(inverse_diagonal_[j]) <=
             tolerance * min_penalty;
    });
  }

  /// Takes Newton steps with fixed signs, and drops the coefficients that reach zero. Returns
  /// whether all coefficients that were held fixed are optimal.
  bool take_newton_steps(bool holds_dependent_constant) {
    // Refactoring costs as much as dropping the support size divided by this many coefficients.
    constexpr std::size_t refactor_divisor = 24;
    constexpr int max_refinement_count = 2;
    // A residual of this fraction of the penalty adds as little to the relative duality gap.
    constexpr double negligible_residual = 1e-13;
    std::vector<Index> fixed = factor_support(holds_dependent_constant);
    for (int refinement_count = 0; refinement_count < max_refinement_count;) {
      thread_pool_.check_interrupt();
      Vector direction = compute_newton_direction();
      const std::vector<Index> dropped = search_projected_path(
          direction, holds_dependent_constant ? 0 : directional_derivative_tolerance,
          multiply_on_rows_ != nullptr);
      refinement_count += dropped.empty() ? 1 : 0;
      if (dropped.size() > 1 + support_.size() / refactor_divisor) {
        fixed = factor_support(holds_dependent_constant);
        continue;
      }
      for (const Index j : dropped) factor_.remove_parameter(j);
      update_support();
      if (dropped.empty() && !multiply_on_rows_ && l1_.dot(x_.cwiseAbs()) > 0 &&
          are_optimal(support_, negligible_residual))
        break;
    }
    return are_optimal(fixed, directional_derivative_tolerance);
  }

  /// Moves along `direction`, stopping each coefficient at zero, while the descent rate exceeds
  /// `min_relative_descent` times the magnitude of its terms. Returns the coefficients that reached
  /// zero. Overwrites `direction`. With `uses_rows`, it stops at the first breakpoint.
  std::vector<Index> search_projected_path(Vector& direction, double min_relative_descent,
                                           bool uses_rows) {
    Vector gradient_change;  // Per unit of step length.
    double curvature = multiply(direction, gradient_change, uses_rows);
    std::vector<Index> moving;
    std::vector<std::pair<double, Index>> breakpoints;
    for (Index j = 0; j < direction.size(); ++j) {
      if (direction[j] == 0) continue;
      moving.push_back(j);
      const double length = -x_[j] / direction[j];
      if (l1_[j] > 0 && length >= 0) breakpoints.emplace_back(length, j);
    }
    breakpoints.emplace_back(infinity, -1);

    std::vector<Index> dropped;
    double current_length = 0;
    for (auto next = breakpoints.begin(); next != breakpoints.end(); ++next) {
      // The search usually ends after a few breakpoints, so sorting them all would cost more.
      std::iter_swap(next, std::min_element(next, breakpoints.end()));
      const auto [length, index] = *next;
      double descent_rate = 0;
      double term_magnitude = 0;
      for (const Index j : moving) {
        descent_rate -= compute_subgradient(j) * direction[j];
        term_magnitude += (std::abs(gradient_[j]) + l1_[j]) * std::abs(direction[j]);
      }
      if (!(descent_rate > min_relative_descent * term_magnitude && curvature > 0)) break;
      const double segment_length = std::min(length - current_length, descent_rate / curvature);
      if (!std::isfinite(segment_length)) break;
      for (const Index j : moving) {
        if (direction[j] != 0) move_coefficient(j, segment_length * direction[j]);
      }
      gradient_ += segment_length * gradient_change;
      if (segment_length < length - std::exchange(current_length, length)) break;
      zero_coefficient(index);
      dropped.push_back(index);
      if (uses_rows) break;
      add_column(index, -std::exchange(direction[index], 0), gradient_change);
      curvature = compute_curvature(direction, gradient_change);
    }
    return dropped;
  }

  const SquareMatrix& hessian_;
  const HessianOperator& multiply_on_rows_;
  double forcing_;
  const Vector& l1_;
  ThreadPool& thread_pool_;
  const Vector& theta_;
  Vector step_;
  Vector x_;         ///< `theta_ + step_`.
  Vector gradient_;  ///< Of the smooth part of the subproblem, at `x_`.
  Vector diagonal_;
  Vector inverse_diagonal_;
  std::vector<Index> support_;  ///< As of the last `update_support`.
  SupportFactor own_factor_;    ///< Used unless the caller keeps one.
  SupportFactor& factor_;
};

}  // namespace

Vector compute_lasso_step(const LassoSubproblem& subproblem, const SquareMatrix& hessian,
                          const DirectLassoSettings& settings, ThreadPool& thread_pool) {
  return DirectLassoSolver(subproblem, hessian, settings, thread_pool).compute_step();
}

}  // namespace gradfit::solver
