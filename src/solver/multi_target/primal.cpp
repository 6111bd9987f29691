#include <algorithm>
#include <cmath>
#include <utility>

#include "solver/multi_target/shared_factor.hpp"
#include "solver/newton/hessian_factor.hpp"
#include "solver/newton/least_norm.hpp"

namespace gradfit::solver {
namespace {

/// Solves the normal equations with one factorisation of the Hessian.
class PrimalFactor : public SharedFactor {
 public:
  PrimalFactor(const ScaledTargets& targets, Evaluation origin)
      : targets_(targets), objective_(targets.objective), factor_(objective_, origin, {}, {}) {
    factor_.determine_rank(objective_, origin);
    hessian = std::move(origin.sums.hessian);
    const Vector& weight = objective_.get_parameterization().penalty_scale;
    rank = (weight.head(weight.size() - 1).array() != 0).count() -
           get_null_space().redundant_indices.size();
    constexpr double relative_error = 1e-14;  // Ten times that of a long sum.
    first_step_error =
        std::min(1.0, static_cast<double>(objective_.size()) *
                          std::pow(relative_error / factor_.get_min_eigenvalue(), 2));
  }

  LossesAndGaps evaluate(const DenseMatrix& theta) override {
    MultiTargetGradient spec = targets_.spec;
    spec.theta = as_span(theta);
    const MultiTargetGradient::Result sums = objective_.get_dataset().reduce(spec);
    DenseMatrix negative_gradient =
        2 * Eigen::Map<const DenseMatrix>(sums.residual_products.data(), objective_.size(),
                                          targets_.get_target_count());
    if (theta.size() > 0) negative_gradient -= objective_.get_l2_weights().asDiagonal() * theta;
    steps_ = factor_.solve(negative_gradient);
    return {as_vector(sums.losses),
            negative_gradient.cwiseProduct(steps_).colwise().sum().cwiseAbs() / 2};
  }

  void take_step(DenseMatrix& theta) override {
    if (theta.size() > 0) {
      theta += steps_;
      return;
    }
    theta = std::move(steps_);
    if (!get_null_space().redundant_indices.empty()) project_to_min_norm(theta);
  }

 private:
  [[nodiscard]] const NullSpace& get_null_space() const { return factor_.get_null_space(); }

  /// Projects each column of `theta` to its minimum-norm solution. If that fails, the column
  /// becomes NaN, so that its target is not reported as converged.
  void project_to_min_norm(DenseMatrix& theta) const {
    objective_.get_thread_pool().for_each(theta.cols(), [&](Index k) {
      const Collinearity collinearity = project_to_least_norm(
          objective_.get_parameterization(), get_null_space().vectors, theta.col(k));
      if (collinearity.feature_indices.empty()) return;
      theta.col(k) = collinearity.least_norm_theta.value_or(Vector::Constant(theta.rows(), NAN));
    });
  }

  const ScaledTargets& targets_;
  Objective& objective_;
  HessianFactor factor_;
  DenseMatrix steps_;
};

}  // namespace

std::unique_ptr<SharedFactor> make_primal_factor(const ScaledTargets& targets) {
  Evaluation origin;
  origin.sums = targets.objective.compute_sums({}, {.hessian = HessianSpec()});
  origin.theta = Vector::Zero(targets.objective.size());
  return std::make_unique<PrimalFactor>(targets, std::move(origin));
}

}  // namespace gradfit::solver
