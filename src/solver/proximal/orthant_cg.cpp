#include <cmath>
#include <optional>
#include <tuple>
#include <utility>

#include "solver/proximal/duality_gap.hpp"
#include "solver/proximal/lasso_subproblem.hpp"

namespace gradfit::solver {
namespace {

/// Minimises the lasso subproblem within one orthant, where the L1 penalty is linear.
class OrthantCgSolver {
 public:
  OrthantCgSolver(const LassoSubproblem& subproblem, const HessianOperator& multiply,
                  const JacobiPreconditioner& diagonal, const OrthantCgSettings& settings)
      : subproblem_(subproblem),
        multiply_(multiply),
        diagonal_(diagonal),
        settings_(settings),
        subgradient_(subproblem.theta.size()),
        sign_(subproblem.theta.size()),
        inverse_diagonal_(invert_or_zero(diagonal.diagonal)) {
    for (Index j = 0; j < subgradient_.size(); ++j) {
      const double theta = subproblem.theta[j];
      subgradient_[j] =
          compute_min_norm_subgradient(theta, subproblem.gradient[j], subproblem.l1[j]);
      sign_[j] =
          subproblem.l1[j] == 0 ? 0 : std::copysign(1.0, theta != 0 ? theta : -subgradient_[j]);
      if (theta == 0 && subgradient_[j] == 0 && subproblem.l1[j] > 0) inverse_diagonal_[j] = 0;
    }
    initial_squared_norm_ = compute_squared_norm(subgradient_);
    // The damping is proportional to the gradient norm, so it does not slow the final steps (Li et
    // al., 2004).
    damping_ = settings.damping * std::sqrt(initial_squared_norm_ / settings.objective_value) *
               diagonal.diagonal;
    if (settings.make_woodbury_preconditioner) {
      rebuild_woodbury();
      initial_squared_norm_ = compute_squared_norm(subgradient_);
    }
  }

  /// Runs CG, fixes at zero the coefficients that changed sign, and repeats for the others.
  InexactStep minimize() {
    constexpr int max_cycle_count = 8;         // Beyond a few, a new gradient gains more.
    constexpr double max_product_count = 300;  // After these, the signs should be rechecked.
    const double residual_tolerance =
        compute_squared_forcing_term(initial_squared_norm_ / settings_.objective_value,
                                     settings_.min_forcing) *
        initial_squared_norm_;
    const LinearSystem system{
        [&](const Vector& direction, Vector& product) { return multiply(direction, product); },
        [&](const Vector& residual, Vector& out) { precondition(residual, out); }};
    Vector step = Vector::Zero(subgradient_.size());
    Vector residual = -subgradient_;
    double value = 0;
    Vector first_step;
    double unclipped_decrease = 0;
    for (int cycle = 0; cycle < max_cycle_count; ++cycle) {
      const CgState cg_result =
          run_conjugate_gradients(system, residual, max_product_count, [&](const CgState& iterate) {
            return iterate.squared_residual_norm <= residual_tolerance;
          });
      step += cg_result.solution;
      if (cycle == 0)
        std::tie(first_step, unclipped_decrease) = std::pair(step, cg_result.decrease);
      if (!clip_to_orthant(step, &inverse_diagonal_)) {
        keep_if_best(step, value - cg_result.decrease);
        break;
      }
      if (woodbury_) rebuild_woodbury();
      value = evaluate_step(step, residual);
      keep_if_best(step, value);
      if (compute_squared_norm(residual) <= 2 * residual_tolerance && best_value_ < 0) break;
    }
    // Clipping can cancel the entire decrease, but not for a sufficiently short step.
    constexpr int max_halving_count = 40;
    for (int halving = 0; halving < max_halving_count && !(best_value_ < 0); ++halving) {
      step = first_step /= 2;
      clip_to_orthant(step, nullptr);
      keep_if_best(step, evaluate_step(step, residual));
    }
    return {best_value_ < 0 ? best_step_ : Vector(Vector::Zero(step.size())),
            -best_value_ / unclipped_decrease};
  }

 private:
  /// Builds the Woodbury preconditioner for the coefficients that are not fixed.
  void rebuild_woodbury() {
    // For a column that is nonzero only in the top rows.
    constexpr double min_diagonal_fraction = 1e-6;
    const Vector diagonal_shift = damping_ + min_diagonal_fraction * diagonal_.diagonal;
    woodbury_ = settings_.make_woodbury_preconditioner(
        (inverse_diagonal_.array() > 0).select(diagonal_shift, HUGE_VAL));
  }

  void precondition(const Vector& residual, Vector& out) const {
    woodbury_ ? woodbury_->solve(residual, out) : diagonal_.solve(residual, inverse_diagonal_, out);
  }

  /// Sets `product` to the damped Hessian times `direction`, and returns the curvature along it.
  double multiply(const Vector& direction, Vector& product) const {
    const double curvature = multiply_(direction, product);
    product += damping_.cwiseProduct(direction);
    return curvature + damping_.cwiseProduct(direction).dot(direction);
  }

  /// Returns rᵀM⁻¹r for the preconditioner M.
  [[nodiscard]] double compute_squared_norm(const Vector& residual) const {
    Vector preconditioned;
    precondition(residual, preconditioned);
    return residual.dot(preconditioned);
  }

  /// Clips `step` so that coefficients that would leave the orthant become zero, and zeroes their
  /// entries of `inverse_diagonal` unless it is null. Returns whether any was clipped.
  bool clip_to_orthant(Vector& step, Vector* inverse_diagonal) const {
    bool has_clipped = false;
    for (Index j = 0; j < step.size(); ++j) {
      if (sign_[j] * (subproblem_.theta[j] + step[j]) >= 0) continue;
      step[j] = -subproblem_.theta[j];
      if (inverse_diagonal != nullptr) (*inverse_diagonal)[j] = 0;
      has_clipped = true;
    }
    return has_clipped;
  }

  /// Returns the subproblem's value at `step`, and sets `residual` to its negative gradient there.
  double evaluate_step(const Vector& step, Vector& residual) const {
    const double curvature = multiply(step, residual);
    residual = -subgradient_ - residual;
    return subgradient_.dot(step) + curvature / 2;
  }

  void keep_if_best(const Vector& step, double value) {
    if (!(value < best_value_)) return;
    best_step_ = step;
    best_value_ = value;
  }

  const LassoSubproblem& subproblem_;
  const HessianOperator& multiply_;
  const JacobiPreconditioner& diagonal_;
  const OrthantCgSettings& settings_;
  Vector subgradient_;
  Vector sign_;              ///< 0 for an unpenalised coefficient.
  Vector inverse_diagonal_;  ///< 0 for a fixed coefficient.
  Vector damping_;
  double initial_squared_norm_ = 0;
  std::optional<WoodburyPreconditioner> woodbury_;
  Vector best_step_;
  double best_value_ = 0;
};

}  // namespace

InexactStep minimize_with_orthant_cg(const LassoSubproblem& subproblem,
                                     const HessianOperator& multiply,
                                     const JacobiPreconditioner& diagonal,
                                     const OrthantCgSettings& settings) {
  return OrthantCgSolver(subproblem, multiply, diagonal, settings).minimize();
}

}  // namespace gradfit::solver
