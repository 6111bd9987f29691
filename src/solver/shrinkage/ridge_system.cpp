#include "solver/shrinkage/ridge_system.hpp"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "linalg/cholesky.hpp"
#include "reduction/cost_model.hpp"
#include "solver/categories/grouped_hessian.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/newton/hessian_factor.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Inverts H + Λ by Cholesky factorisation. It reads the lower triangle of `hessian`.
RidgeSolution solve_directly(const Eigen::Map<const SquareMatrix>& hessian, const Vector& penalty,
                             const Vector& gradient, ThreadPool& thread_pool) {
  constexpr double min_pivot = 1e-13;  // For a unit diagonal: a few hundred rounding errors.
  const Index size = penalty.size();
  const Vector scale = invert_or_zero(hessian.diagonal() + penalty).cwiseSqrt();
  linalg::Cholesky factor(size);
  for (Index i = 0; i < size; ++i) {
    double* row = factor.get_row(i);
    row[i] = scale[i] > 0 ? 1 : 0;
    for (Index j = i + 1; j < size; ++j) row[j] = hessian(j, i) * scale[i] * scale[j];
  }
  const std::vector<std::size_t> dependent = factor.factorize(min_pivot, &thread_pool);
  SquareMatrix inverse = SquareMatrix::Identity(size, size);
  factor.solve(inverse.data(), size, thread_pool);

  RidgeSolution solution;
  solution.step = -scale.cwiseProduct(inverse * scale.cwiseProduct(gradient));
  solution.step_curvature =
      solution.step.dot(hessian.selfadjointView<Eigen::Lower>() * solution.step);
  solution.effective_parameters =
      1 - penalty.array() * scale.array().square() * inverse.diagonal().array();
  for (const std::size_t j : dependent) solution.effective_parameters[static_cast<Index>(j)] = 0;
  return solution;
}

class DirectRidgeSystem : public RidgeSystem {
 public:
  explicit DirectRidgeSystem(Objective& objective) : thread_pool_(objective.get_thread_pool()) {}

  [[nodiscard]] bool is_direct() const override { return true; }
  [[nodiscard]] LossEvaluation get_evaluation_spec() const override {
    return {.hessian = HessianSpec()};
  }
  void set_point(const Evaluation& point) override { point_ = &point; }

  RidgeSolution solve(const Vector& penalty, const Vector& gradient,
                      double /*tolerance*/) override {
    return solve_directly(point_->get_loss_hessian(), penalty, gradient, thread_pool_);
  }

 private:
  ThreadPool& thread_pool_;
  const Evaluation* point_ = nullptr;
};

/// A trace needs no more relative accuracy than its sampling error allows.
constexpr double trace_tolerance = 1e-3;

/// Returns the number of probes that estimates the trace to a small fraction of the row count.
Index count_probes(const Shape& shape) {
  // With about as many features as rows, the residual degrees of freedom are a small difference.
  const double relative_error = shape.feature_count < shape.row_count * 3 / 4 ? 0.03 : 0.01;
  // For far wider tables, predictions are similar over a broad range of penalties.
  const double max_count = shape.feature_count < 2 * shape.row_count ? 16 : 8;
  const auto row_count = static_cast<double>(shape.row_count);
  const double variance = 2 * std::min(row_count, static_cast<double>(shape.feature_count));
  return static_cast<Index>(
      std::min(max_count, std::ceil(variance / std::pow(relative_error * row_count, 2))));
}

DenseMatrix draw_probe_signs(const Objective& objective) {
  DenseMatrix signs(objective.size(), count_probes(objective.get_shape()));
  Random random(0);
  for (double& sign : signs.reshaped()) sign = random.draw_index(2) == 0 ? 1 : -1;
  // Shifting all classes has no curvature and no effective parameter, and would slow CG.
  center_classes(signs, objective.get_output_count());
  return signs;
}

/// Preconditioned conjugate gradients on the step and on random probes, which share each pass. The
/// probes estimate the diagonal (Hutchinson, 1989). Each solve starts from the previous solution.
class IterativeRidgeSystem : public RidgeSystem {
 public:
  IterativeRidgeSystem(Objective& objective, const NumericBlock& block)
      : objective_(objective),
        signs_(draw_probe_signs(objective)),
        block_(block),
        solutions_(DenseMatrix::Zero(objective.size(), signs_.cols() + 1)),
        products_(solutions_) {}

  [[nodiscard]] bool needs_passes() const override { return true; }
  [[nodiscard]] LossEvaluation get_evaluation_spec() const override {
    return {.computes_diagonal = !objective_.is_quadratic(), .caches_curvature = true};
  }

  void set_point(const Evaluation& point) override {
    const bool is_first = std::exchange(point_, &point) == nullptr;
    preconditioner_ = JacobiPreconditioner::from_evaluation(objective_, point);
    solutions_.col(0).setZero();
    products_.col(0).setZero();
    if (!is_first)
      products_.rightCols(signs_.cols()) =
          objective_.multiply_hessian(point, solutions_.rightCols(signs_.cols()))
              .hessian_times_directions;
  }

  RidgeSolution solve(const Vector& penalty, const Vector& gradient, double tolerance) override {
    Vector inverse_diagonal = invert_or_zero(preconditioner_.diagonal + penalty);
    const DenseMatrix probes = penalty.cwiseSqrt().asDiagonal() * signs_;
    DenseMatrix residuals(solutions_.rows(), solutions_.cols());
    residuals << -gradient, probes;
    residuals -= products_ + penalty.asDiagonal() * solutions_;
    const double max_trace = std::min(static_cast<double>(objective_.get_shape().row_count),
                                      preconditioner_.diagonal.dot(inverse_diagonal));
    Vector tolerances = Vector::Constant(solutions_.cols(), trace_tolerance * max_trace);
    tolerances[0] = tolerance;
    inverse_diagonal(block_.features).setZero();
    run_conjugate_gradients(penalty, inverse_diagonal, std::move(residuals), tolerances);
    const auto output_count = static_cast<double>(objective_.get_output_count());
    const double sign_variance = output_count > 1 ? 1 - 1 / output_count : 1;
    return {solutions_.col(0), solutions_.col(0).dot(products_.col(0)),
            sign_variance -
                probes.cwiseProduct(solutions_.rightCols(signs_.cols())).rowwise().mean().array()};
  }

 protected:
  Objective& objective_;
  const Evaluation* point_ = nullptr;
  DenseMatrix signs_;

 private:
  /// Applies the inverse of the numeric features' block, and `inverse_diagonal` to the other
  /// features.
  void precondition(const Vector& residual, const Vector& penalty, const Vector& inverse_diagonal,
                    Vector& result) const {
    preconditioner_.solve(residual, inverse_diagonal, result);
    if (block_.features.empty()) return;
    const Index intercept = residual.size() - 1;
    const Vector center = preconditioner_.center(block_.features);
    const Vector units = objective_.get_parameterization().penalty_scale(block_.features);
    const double l2 = penalty[block_.features[0]] / (units[0] * units[0]);
    Vector block_solution =
        block_.eigenvectors.transpose() *
        (residual(block_.features) - residual[intercept] * center).cwiseQuotient(units);
    block_solution.array() /= point_->sums.sum_curvatures() * block_.eigenvalues.array() + l2;
    block_solution = (block_.eigenvectors * block_solution).cwiseQuotient(units);
    result(block_.features) = block_solution;
    if (objective_.has_intercept()) result[intercept] -= center.dot(block_solution);
  }

  /// Runs CG on each column of `residuals` until its squared norm is within its entry of
  /// `tolerances`.
  void run_conjugate_gradients(const Vector& penalty, const Vector& inverse_diagonal,
                               DenseMatrix residuals, const Vector& tolerances) {
    constexpr int max_iteration_count = 50;  // The next solve continues from here.
    DenseMatrix directions = DenseMatrix::Zero(residuals.rows(), residuals.cols());
    Vector norms = Vector::Ones(residuals.cols());
    std::vector<Index> active(residuals.cols());
    std::ranges::iota(active, 0);
    Vector preconditioned;
    for (int iteration = 0; iteration < max_iteration_count; ++iteration) {
      std::erase_if(active, [&](Index k) {
        precondition(residuals.col(k), penalty, inverse_diagonal, preconditioned);
        const double norm = residuals.col(k).dot(preconditioned);
        directions.col(k) =
            preconditioned + norm / std::exchange(norms[k], norm) * directions.col(k);
        // The first step is always taken, so that a small change of Λ has an effect.
        return !(norm > (iteration == 0 ? 0 : tolerances[k]));
      });
      if (active.empty()) return;
      const DenseMatrix products =
          objective_.multiply_hessian(*point_, directions(all_indices, active))
              .hessian_times_directions;
      for (Index i = 0; i < products.cols(); ++i) {
        const Index k = active[i];
        const Vector product = products.col(i) + penalty.cwiseProduct(directions.col(k));
        const double curvature = directions.col(k).dot(product);
        const double length = curvature > 0 ? norms[k] / curvature : 0;
        solutions_.col(k) += length * directions.col(k);
        products_.col(k) += length * products.col(i);
        residuals.col(k) -= length * product;
      }
    }
  }

  const NumericBlock& block_;
  JacobiPreconditioner preconditioner_;
  DenseMatrix solutions_;  ///< The step, and then one for each probe.
  DenseMatrix products_;   ///< H times `solutions_`.
};

/// Solves for the step and the probes with a Hessian that was summed by level. If that has too many
/// cells, it uses passes instead.
class GroupedRidgeSystem final : public IterativeRidgeSystem {
 public:
  GroupedRidgeSystem(Objective& objective, const NumericBlock& block, bool has_exact_dense_traces)
      : IterativeRidgeSystem(objective, block), has_exact_dense_traces_(has_exact_dense_traces) {}

  [[nodiscard]] bool needs_passes() const override { return has_too_many_cells_; }

  [[nodiscard]] LossEvaluation get_evaluation_spec() const override {
    if (has_too_many_cells_) return IterativeRidgeSystem::get_evaluation_spec();
    return {.hessian = make_grouped_spec(objective_),
            .computes_diagonal = !objective_.is_quadratic()};
  }

  void set_point(const Evaluation& point) override {
    has_too_many_cells_ = !point.grouped_hessian;
    if (has_too_many_cells_) return IterativeRidgeSystem::set_point(point);
    point_ = &point;
  }

  RidgeSolution solve(const Vector& penalty, const Vector& gradient, double tolerance) override {
    if (has_too_many_cells_) return IterativeRidgeSystem::solve(penalty, gradient, tolerance);
    Parameterization parameterization = objective_.get_parameterization();
    parameterization.l2 = penalty;
    Objective penalized = objective_.with_parameterization(std::move(parameterization));
    const auto factorize = [&](Grouping grouping) {
      return std::make_unique<HessianFactor>(
          penalized, *point_, HessianApproximation{.grouping = grouping}, std::span<const Index>());
    };
    auto factor = factorize(Grouping::inexact);
    // The inexact elimination fails for nearly collinear numeric features.
    if (factor->has_near_dependent_columns()) {
      factor.reset();
      factor = factorize(Grouping::exact);
    }
    const bool is_ill_conditioned = factor->has_near_dependent_columns();
    factor->determine_rank(penalized, *point_);
    const Vector step = factor->solve(-gradient, tolerance);
    const DenseMatrix probes = penalty.cwiseSqrt().asDiagonal() * signs_;
    const DenseMatrix solutions =
        factor->solve(probes, trace_tolerance * static_cast<double>(penalty.size()));
    // The terms of the quadratic form cancel along nearly collinear features, but not on the rows.
    const double step_curvature =
        is_ill_conditioned ? objective_.multiply_hessian(*point_, DenseMatrix(step)).gram(0, 0)
                           : compute_grouped_forms(*point_->grouped_hessian, step,
                                                   objective_.get_thread_pool())[0];
    RidgeSolution solution{step, step_curvature,
                           1 - probes.cwiseProduct(solutions).rowwise().mean().array()};
    if (has_exact_dense_traces_) {
      factor.reset();
      solution.effective_parameters(point_->grouped_hessian->dense_indices) =
          compute_dense_effective_parameters(penalty);
    }
    return solution;
  }

 private:
  /// Returns the effective parameters of the features that are not levels, and of the intercept.
  Vector compute_dense_effective_parameters(const Vector& penalty) {
    // Such a change of the levels' penalties changes the Schur complement by at most as much.
    constexpr double max_relative_change = 0.1;
    const std::vector<Index>& dense_indices = point_->grouped_hessian->dense_indices;
    Parameterization parameterization = objective_.get_parameterization();
    parameterization.l2 = penalty;
    parameterization.l2(dense_indices).setZero();
    if (eliminated_hessian_.lock() != point_->grouped_hessian ||
        ((parameterization.l2 - level_penalty_).array().abs() >
         max_relative_change * level_penalty_.array())
            .any()) {
      eliminated_hessian_ = point_->grouped_hessian;
      level_penalty_ = parameterization.l2;
      schur_complement_ =
          LevelElimination(objective_.with_parameterization(std::move(parameterization)),
                           point_->grouped_hessian, true)
              .get_schur_complement();
    }
    const Index size = schur_complement_.rows();
    return solve_directly({schur_complement_.data(), size, size}, penalty(dense_indices),
                          Vector::Zero(size), objective_.get_thread_pool())
        .effective_parameters;
  }

  bool has_exact_dense_traces_;
  /// What remains of `eliminated_hessian_` after eliminating all levels under `level_penalty_`.
  SquareMatrix schur_complement_;
  std::weak_ptr<const GroupedHessian> eliminated_hessian_;
  Vector level_penalty_;
  bool has_too_many_cells_ = false;
};

}  // namespace

double RidgeSystem::estimate_direct_solve(std::size_t parameter_count) {
  constexpr double factors_per_inverse = 7;  // The operations of n solves, and of the factor.
  return factors_per_inverse * estimate_factorization(parameter_count);
}

std::unique_ptr<RidgeSystem> RidgeSystem::make(Objective& objective, const NumericBlock& block,
                                               bool has_smooth_terms) {
  // Typical counts for one estimation of the penalties.
  constexpr double solve_count = 10;
  // The functions of correlated smooth terms are nearly collinear, which slows CG.
  const double product_count = has_smooth_terms ? 1000 : 40;
  const double hessian_count = objective.is_quadratic() ? 1 : 4;
  const Shape& shape = objective.get_shape();
  const double direct_cost = hessian_count * objective.get_dataset().estimate_hessian() +
                             solve_count * estimate_direct_solve(shape.get_parameter_count());
  const double iterative_cost =
      product_count * objective.estimate_pass() * static_cast<double>(1 + count_probes(shape));
  // A solve costs about a quarter as much as summing and factoring the Hessian.
  const double grouped_cost =
      (hessian_count + solve_count / 4) * estimate_grouped_hessian(objective).value_or(HUGE_VAL);
  const bool exceeds_memory =
      has_smooth_terms && shape.get_parameter_count() > max_factored_parameter_count;
  if (!exceeds_memory &&
      direct_cost <= std::max(std::min(iterative_cost, grouped_cost), 5 * negligible_cycles))
    return std::make_unique<DirectRidgeSystem>(objective);
  if (grouped_cost < iterative_cost)
    return std::make_unique<GroupedRidgeSystem>(objective, block, has_smooth_terms);
  return std::make_unique<IterativeRidgeSystem>(objective, block);
}

}  // namespace gradfit::solver
