#include "solver/newton/block_jacobi_preconditioner.hpp"

#include <algorithm>

#include "reduction/cost_model.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// The CPU cycles of one `solve`, which reads each triangular factor twice from memory.
double estimate_block_solve_cost(const Shape& shape) {
  return 0.5 * static_cast<double>(shape.get_parameter_count() * (shape.feature_count + 1));
}

}  // namespace

std::optional<HessianApproximation> BlockJacobiPreconditioner::choose_approximation(
    const Dataset& dataset) {
  const Shape& shape = dataset.get_shape();
  constexpr double max_passes_per_solve = 3;  // The blocks reduce CG iterations about 10×.
  // More rows hardly help, because the off-diagonal blocks are ignored.
  constexpr double rows_per_block_parameter = 4;
  if (shape.output_count == 1 || shape.feature_count > shape.row_count ||
      shape.get_parameter_count() * (shape.feature_count + 1) >
          max_factored_parameter_count * max_factored_parameter_count ||
      estimate_block_solve_cost(shape) > max_passes_per_solve * dataset.estimate_pass()) {
    return std::nullopt;
  }
  const Shape block_shape = shape.with_one_output();
  HessianApproximation approximation = HessianApproximation::make_sampled(
      dataset.get_cost_model(), block_shape, rows_per_block_parameter,
      dataset.estimate_pass() / static_cast<double>(shape.output_count), true);
  approximation.single_precision = true;
  return approximation;
}

double BlockJacobiPreconditioner::estimate_cost(const Dataset& dataset,
                                                const HessianApproximation& approximation) {
  const Shape& shape = dataset.get_shape();
  return static_cast<double>(shape.output_count) *
         approximation.estimate_cost(dataset.get_cost_model(), shape.with_one_output());
}

BlockJacobiPreconditioner::BlockJacobiPreconditioner(const Objective& objective,
                                                     const Evaluation& point)
    : thread_pool_(estimate_block_solve_cost(objective.get_shape()) > negligible_cycles / 30
                       ? &objective.get_thread_pool()
                       : nullptr),
      factors_(objective.get_output_count()) {
  // Exceeds single-precision rounding error, and adds curvature in directions that the sample
  // missed.
  constexpr double ridge = 2e-5;
  const Parameterization& parameterization = objective.get_parameterization();
  const std::size_t size = parameterization.scaling.get_column_count();
  objective.get_thread_pool().for_each(factors_.size(), [&](std::size_t k) {
    linalg::Cholesky& factor = factors_[k] = linalg::Cholesky(size);
    for (std::size_t j = 0; j < size; ++j) {
      double* row = factor.get_row(j);
      std::copy_n(&point.sums.hessian[(k * size + j) * size + j], size - j, row + j);
      const double expected_diagonal = point.sums.curvatures[k] * parameterization.mean_square[j];
      row[j] += parameterization.l2[j] + ridge * std::max(row[j], expected_diagonal);
    }
    factor.factorize(min_normal, nullptr);
  });
}

void BlockJacobiPreconditioner::solve(const Vector& residual, Vector& out) const {
  const auto output_count = static_cast<Index>(factors_.size());
  DenseMatrix class_residuals = reshape_by_output(residual, output_count).transpose();
  const auto solve_block = [&](std::size_t k) { factors_[k].solve(class_residuals.col(k).data()); };
  if (thread_pool_ != nullptr) thread_pool_->for_each(factors_.size(), solve_block);
  for (std::size_t k = 0; k < factors_.size() && thread_pool_ == nullptr; ++k) solve_block(k);
  out = class_residuals.transpose().reshaped();
}

}  // namespace gradfit::solver
