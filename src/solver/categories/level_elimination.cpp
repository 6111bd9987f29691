#include "solver/categories/level_elimination.hpp"

#include <algorithm>
#include <utility>

#include "solver/categories/level_null_space.hpp"
#include "solver/categories/level_system.hpp"

namespace gradfit::solver {
namespace {

/// The squared relative residual of an accurate solve. A Schur complement or a variance has this
/// relative error, since it is quadratic in the solution.
constexpr double accurate_tolerance = 1e-12;

/// Returns the squared residual norm to reach for a gradient whose step decreases the objective by
/// at least `decrease`. `min_curvature` is `LevelSystem::compute_min_relative_curvature`.
double compute_step_tolerance(double decrease, double gap_tolerance, bool is_quadratic,
                              double min_curvature) {
  // The residual norm understates the error by up to the condition number, so the gap that ends a
  // fit is solved to 1% in the flattest direction. The numeric features need the upper limit.
  const double final_fraction = std::min(1e-5, 0.01 * min_curvature);
  // The next gap is then below the tolerance.
  constexpr double last_step_fraction = 1e-3;
  // A Hessian that changes, or is stale, leaves at least this fraction of the gap.
  constexpr double forcing_term = 1e-3;
  if (decrease <= gap_tolerance) return final_fraction * gap_tolerance;
  return std::max(last_step_fraction * gap_tolerance,
                  (is_quadratic ? accurate_tolerance : forcing_term) * decrease);
}

}  // namespace

/// Right-hand sides after the elimination of the largest category, or their solutions.
struct LevelElimination::Reduced {
  LevelMatrix eliminated;  ///< Always the right-hand side.
  LevelMatrix remaining;
  DenseMatrix dense;
};

LevelElimination::LevelElimination(const Objective& objective,
                                   std::shared_ptr<const GroupedHessian> hessian, bool is_exact)
    : hessian_(std::move(hessian)),
      system_(std::make_unique<LevelSystem>(objective, *hessian_, is_exact)),
      thread_pool_(objective.get_thread_pool()),
      is_exact_(is_exact || hessian_->categories.size() == 1),
      is_quadratic_(objective.is_quadratic()),
      has_intercept_(objective.has_intercept()),
      schur_complement_(hessian_->dense) {
  const Index dense_count = schur_complement_.rows();
  const ConstLevelMap block = hessian_->eliminated.get_dense_block();
  schur_complement_.diagonal() += objective.get_l2_weights()(hessian_->dense_indices);
  schur_complement_ -= multiply_transposed(block.leftCols(dense_count), system_->inverse_pivots,
                                           block.leftCols(dense_count), thread_pool_);
  LevelMatrix residual = system_->reduce_rhs(block, hessian_->remaining.get_dense_block());
  coupling_ = residual.leftCols(dense_count);
  if (!is_exact_) return;
  const LevelMatrix solution =
      system_->solve(residual, accurate_tolerance * hessian_->dense.diagonal());
  solved_coupling_ = solution.leftCols(dense_count);
  // With the residual, the error is quadratic in that of the solution.
  residual.leftCols(dense_count) += coupling_;
  const SquareMatrix product = multiply_transposed(solution.leftCols(dense_count), {},
                                                   residual.leftCols(dense_count), thread_pool_);
  schur_complement_ -= (product + product.transpose()) / 2;
}

LevelElimination::~LevelElimination() = default;

std::span<const Index> LevelElimination::get_dense_indices() const {
  return hessian_->dense_indices;
}

Vector LevelElimination::compute_loss_diagonal() const { return hessian_->compute_diagonal(); }

double LevelElimination::compute_ridge_distortion() const {
  return system_->compute_ridge_distortion();
}

LevelNullSpace LevelElimination::find_null_space(const Vector& l2_weights) {
  return {*hessian_, *system_, l2_weights};
}

DenseMatrix LevelElimination::solve(const DenseMatrix& rhs, const DenseSolver& solve_dense,
                                    std::optional<double> gap_tolerance) {
  const Index count = rhs.cols();
  const GroupedHessian::Levels& eliminated = hessian_->eliminated;
  Reduced reduced{eliminated.gather(rhs, eliminated.inverse_scale),
                  hessian_->remaining.gather(rhs, hessian_->remaining.inverse_scale),
                  rhs(hessian_->dense_indices, all_indices)};
  const Vector energies = system_->compute_energies(reduced.eliminated, reduced.remaining);
  const double min_curvature = system_->compute_min_relative_curvature();
  const auto compute_tolerance = [&](Index column, double decrease) {
    decrease =
        std::max(decrease, energies[column] / 2 / static_cast<double>(hessian_->categories.size()));
    return gap_tolerance
               ? compute_step_tolerance(decrease, *gap_tolerance, is_quadratic_, min_curvature)
               : accurate_tolerance * decrease;
  };
  reduced.remaining = system_->reduce_rhs(reduced.eliminated, std::move(reduced.remaining));
  reduced.dense -= multiply_transposed(eliminated.get_dense_block().leftCols(reduced.dense.rows()),
                                       system_->inverse_pivots, reduced.eliminated.leftCols(count),
                                       thread_pool_);
  if (!is_exact_) {
    solve_jointly(reduced, solve_dense, compute_tolerance);
    return expand_solution(std::move(reduced));
  }
  LevelMatrix residual = std::move(reduced.remaining);
  reduced.remaining = system_->solve(
      residual, Vector::NullaryExpr(count, [&](Index k) { return compute_tolerance(k, 0); }));
  reduced.dense =
      solve_dense(reduced.dense - coupling_.transpose() * reduced.remaining.leftCols(count) -
                  solved_coupling_.transpose() * residual.leftCols(count));
  reduced.remaining.leftCols(count) -= solved_coupling_ * reduced.dense;
  return expand_solution(std::move(reduced));
}

void LevelElimination::solve_jointly(
    Reduced& reduced, const DenseSolver& solve_dense,
    const std::function<double(Index, double)>& compute_tolerance) {
  const Index size = coupling_.rows();
  const Index dense_count = coupling_.cols();
  const auto multiply = [&](const Vector& direction, Vector& product) {
    product.resize(direction.size());
    system_->multiply(direction.data(), 1, product.data());
    product.head(size).noalias() += coupling_ * direction.tail(dense_count);
    product.tail(dense_count).noalias() = coupling_.transpose() * direction.head(size);
    product.tail(dense_count).noalias() += schur_complement_ * direction.tail(dense_count);
    return direction.dot(product);
  };
  const Vector is_free = (system_->remaining_diagonal.array() != 0).cast<double>();
  const auto precondition = [&](const Vector& residual, Vector& out) {
    out.resize(residual.size());
    system_->precondition(residual.data(), 1, out.data());
    out.tail(dense_count) = solve_dense(residual.tail(dense_count));
    // Only the penalty resists raising all levels of a category and lowering the intercept.
    for (std::size_t b = 1; b < hessian_->categories.size() && has_intercept_; ++b) {
      const auto levels = Eigen::seqN(hessian_->remaining_offsets[b],
                                      static_cast<Index>(hessian_->categories[b].count));
      const double curvature =
          system_->remaining_penalties(levels).sum() +
          hessian_->remaining.weights(levels).dot((1 - is_free(levels).array()).matrix());
      if (!(curvature >= min_normal)) continue;
      const double length =
          (residual(levels).dot(is_free(levels)) - residual.tail(1).value()) / curvature;
      out(levels) += length * is_free(levels);
      out.tail(1).array() -= length;
    }
  };
  for (Index k = 0; k < reduced.dense.cols(); ++k) {
    Vector rhs(size + dense_count);
    rhs << reduced.remaining.col(k), reduced.dense.col(k);
    const Vector solution =
        system_
            ->run_cg({multiply, precondition}, 1, std::move(rhs),
                     [&](double decrease) { return compute_tolerance(k, decrease); })
            .solution;
    reduced.remaining.col(k) = solution.head(size);
    reduced.dense.col(k) = solution.tail(dense_count);
  }
}

DenseMatrix LevelElimination::complete_directions(const DenseMatrix& dense_directions) const {
  const Index width = pad_level_width(dense_directions.cols());
  Reduced reduced{LevelMatrix::Zero(system_->inverse_pivots.size(), width),
                  LevelMatrix::Zero(coupling_.rows(), width), dense_directions};
  reduced.remaining.leftCols(dense_directions.cols()) -= solved_coupling_ * dense_directions;
  return expand_solution(std::move(reduced));
}

DenseMatrix LevelElimination::expand_solution(Reduced reduced) const {
  const GroupedHessian& hessian = *hessian_;
  DenseMatrix result(hessian.dense_indices.back() + 1, reduced.dense.cols());
  reduced.eliminated.leftCols(result.cols()).noalias() -=
      hessian.eliminated.get_dense_block().leftCols(reduced.dense.rows()) * reduced.dense;
  system_->back_substitute(reduced.remaining, reduced.eliminated);
  hessian.eliminated.scatter(reduced.eliminated, hessian.eliminated.inverse_scale, result);
  hessian.remaining.scatter(reduced.remaining, hessian.remaining.inverse_scale, result);
  result(hessian.dense_indices, all_indices) = reduced.dense;
  return result;
}

}  // namespace gradfit::solver
