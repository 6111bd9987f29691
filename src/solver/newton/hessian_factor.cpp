#include "solver/newton/hessian_factor.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "solver/newton/partial_cholesky.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Sums are accurate to about 1e-15, so pivots above this give an inverse with six correct digits.
constexpr double min_pivot = 1e-9;

/// The ridge of a `LevelSystem` adds up to about 1e-9 to a pivot.
constexpr double min_grouped_pivot = 1e-7;
/// Single-precision sums are accurate to about 1e-6, so eigenvalues above this give a usable step.
constexpr double min_single_precision_pivot = 1e-4;

/// A Schur complement computed with that inverse is significant if it exceeds this fraction of the
/// curvature before the subtraction.
constexpr double min_remainder_fraction = 1e-5;

/// Columns that agree to this fraction of their standard deviation are collinear. It covers derived
/// columns saved with 15 digits, as spreadsheets do, and is 1/1000 of the smallest relative
/// singular value in NIST's reference datasets.
constexpr double collinearity_tolerance = 1e-13;

/// For each parameter, the curvature that rounding error in the data alone could produce.
Vector estimate_curvature_noise(const Objective& objective, const Evaluation& point,
                                const Vector& loss_diagonal) {
  Vector noise = collinearity_tolerance * collinearity_tolerance * loss_diagonal;
  if (objective.has_full_l2()) return noise;  // The penalty prevents fitting rounding error.
  // A large column shift leaves fewer significant digits in the centered values.
  const ColumnScaling& scaling = objective.get_scaling();
  const Index output_count = objective.get_output_count();
  for (Index i = 0; i + output_count < noise.size(); ++i) {
    if (objective.has_l2() && !objective.is_unpenalized(i / output_count)) continue;
    const double rounding_error =
        machine_epsilon * scaling.shift[i / output_count] * scaling.scale[i / output_count];
    noise[i] += rounding_error * rounding_error * point.sums.curvatures[i % output_count];
  }
  return noise;
}

/// Entry access to the Hessian plus the L2 penalty, which under softmax acts on the class-centered
/// parameters. With `levels`, it is their Schur complement.
class PenalizedHessian {
 public:
  PenalizedHessian(const Objective& objective, const Evaluation& point,
                   const LevelElimination* levels)
      : size(levels != nullptr ? levels->get_schur_complement().rows() : objective.size()),
        loss_hessian_(
            levels != nullptr ? levels->get_schur_complement().data() : point.sums.hessian.data(),
            size, size),
        l2_(levels != nullptr ? Vector::Zero(size) : objective.get_l2_weights()),
        output_count_(objective.get_output_count()) {}

  Index size;

  [[nodiscard]] double get_loss_entry(Index i, Index j) const {
    return loss_hessian_(std::max(i, j), std::min(i, j));
  }
  [[nodiscard]] double operator()(Index i, Index j) const {
    if (i / output_count_ != j / output_count_) return get_loss_entry(i, j);
    const double centering_term = output_count_ > 1 ? 1 / static_cast<double>(output_count_) : 0;
    return get_loss_entry(i, j) + l2_[i] * ((i == j ? 1 : 0) - centering_term);
  }

 private:
  Eigen::Map<const SquareMatrix> loss_hessian_;
  Vector l2_;
  Index output_count_;
};

void append_columns(DenseMatrix& columns, const DenseMatrix& new_columns) {
  columns.conservativeResize(new_columns.rows(), columns.cols() + new_columns.cols());
  columns.rightCols(new_columns.cols()) = new_columns;
}

}  // namespace

HessianFactor::HessianFactor(const Objective& objective, const Evaluation& point,
                             const HessianApproximation& approximation,
                             std::span<const Index> excluded,
                             std::shared_ptr<const GroupedHessian> grouped_hessian)
    : thread_pool_(objective.get_thread_pool()), output_count_(objective.get_output_count()) {
  if (!grouped_hessian) grouped_hessian = point.grouped_hessian;
  if (grouped_hessian)
    levels_ = std::make_unique<LevelElimination>(objective, std::move(grouped_hessian),
                                                 approximation.is_exact());
  const Vector loss_diagonal =
      levels_ ? levels_->compute_loss_diagonal() : Vector(point.get_loss_hessian().diagonal());
  curvature_noise_ = estimate_curvature_noise(objective, point, loss_diagonal);
  const PenalizedHessian hessian(objective, point, levels_.get());
  const auto get_parameter = [&](Index k) { return levels_ ? levels_->get_dense_indices()[k] : k; };
  // The rounding error of a Schur complement is relative to the entry before the elimination.
  const auto get_magnitude = [&](Index k) {
    const Index j = get_parameter(k);
    return levels_ ? loss_diagonal[j] + objective.get_l2_weights()[j] : hessian(j, j);
  };
  std::vector<bool> is_fixed(objective.size());
  for (const Index j : excluded) is_fixed[j] = true;
  for (Index j = objective.find_majority_class(); j < objective.size() && output_count_ > 1;
       j += output_count_)
    is_fixed[j] = true;

  std::vector<Index> positive_indices;
  std::vector<Index> dependent_indices;
  double threshold = approximation.single_precision ? min_single_precision_pivot : min_pivot;
  if (levels_ && approximation.is_exact()) threshold = min_grouped_pivot;
  for (Index k = 0; k < hessian.size; ++k) {
    const Index j = get_parameter(k);
    if (is_fixed[j] || objective.get_scaling().scale[j / output_count_] == 0) continue;
    const bool has_curvature = get_magnitude(k) >= min_normal;
    (has_curvature ? positive_indices : dependent_indices).push_back(k);
    // The noise of a direction is a sum over its columns, so allow for many columns.
    constexpr double noise_safety_factor = 100;
    if (has_curvature)
      threshold = std::max(threshold, noise_safety_factor * curvature_noise_[j] / get_magnitude(k));
  }
  const Vector scale = Vector::NullaryExpr(std::ssize(positive_indices), [&](Index k) {
    return 1 / std::sqrt(get_magnitude(positive_indices[k]));
  });
  const auto write_row = [&](Index k, double* out) {
    for (Index l = k; l < scale.size(); ++l) {
      const double entry = l < k + output_count_
                               ? hessian(positive_indices[l], positive_indices[k])
                               : hessian.get_loss_entry(positive_indices[l], positive_indices[k]);
      out[l - k] = entry * scale[k] * scale[l];
    }
  };
  std::optional<PartialCholesky> partial = compute_partial_cholesky(
      positive_indices.size(), write_row, threshold, !approximation.is_exact(), thread_pool_);
  if (!partial) {
    near_dependent_columns_ = positive_indices;
    return;
  }
  for (const Index k : partial->column_order) kept_indices_.push_back(positive_indices[k]);
  for (const Index k : partial->dropped_columns) dependent_indices.push_back(positive_indices[k]);
  for (const Index k : dependent_indices) near_dependent_columns_.push_back(get_parameter(k));
  kept_scale_ = scale(partial->column_order);
  factor_ = std::move(partial->factor);
  if (!has_near_dependent_columns()) min_eigenvalue_ = partial->min_eigenvalue;
  if (!has_near_dependent_columns() || !approximation.is_exact()) return;

  const Index count = std::ssize(near_dependent_columns_);
  candidates_ = DenseMatrix::Zero(hessian.size, count);
  for (Index k = 0; k < count; ++k) candidates_(dependent_indices[k], k) = 1;
  center_classes(candidates_, output_count_);
  candidates_ -= solve_dense(DenseMatrix::NullaryExpr(
      hessian.size, count, [&](Index j, Index k) { return hessian(j, dependent_indices[k]); }));
  if (levels_) candidates_ = levels_->complete_directions(candidates_);
}

DenseMatrix HessianFactor::solve_dense(const DenseMatrix& rhs) const {
  DenseMatrix kept_rows = kept_scale_.asDiagonal() * rhs(kept_indices_, all_indices);
  factor_.solve(kept_rows.data(), kept_rows.cols(), thread_pool_);
  DenseMatrix result = DenseMatrix::Zero(rhs.rows(), rhs.cols());
  result(kept_indices_, all_indices) = kept_scale_.asDiagonal() * kept_rows;
  center_classes(result, output_count_);
  return result;
}

DenseMatrix HessianFactor::solve(const DenseMatrix& rhs,
                                 std::optional<double> gap_tolerance) const {
  DenseMatrix result =
      levels_
          ? levels_->solve(rhs, std::bind_front(&HessianFactor::solve_dense, this), gap_tolerance)
          : solve_dense(rhs);
  if (low_curvature_directions_.cols() > 0)
    result += low_curvature_directions_ * (low_curvature_directions_.transpose() * rhs);
  return result;
}

void HessianFactor::determine_rank(Objective& objective, const Evaluation& point) {
  if (!has_near_dependent_columns()) return;
  // Each round resolves at least 5 of the 26 orders of magnitude of curvature above the noise.
  constexpr int max_round_count = 8;
  for (int round = 0; round < max_round_count && has_near_dependent_columns(); ++round) {
    const HessianProducts products = objective.multiply_hessian(point, candidates_);
    const DenseMatrix projection = solve(products.hessian_times_directions);
    candidates_ -= projection;
    classify_candidates(products.gram - products.hessian_times_directions.transpose() * projection,
                        products.gram.diagonal());
  }
  // Any remaining candidate is at the noise threshold, and counts as null.
  if (has_near_dependent_columns())
    classify_candidates(SquareMatrix::Zero(candidates_.cols(), candidates_.cols()),
                        Vector::Zero(candidates_.cols()));
  // Disconnected levels make the intercept redundant, which harms no other parameter's accuracy.
  if (levels_ && low_curvature_directions_.cols() == 0) min_eigenvalue_ = min_grouped_pivot;
}

/// Classifies the candidates as independent, null or undecided, by pivoted Cholesky on their `gram`
/// matrix. `measured` is each one's curvature before any subtraction, which determines the error of
/// the Schur complement.
void HessianFactor::classify_candidates(SquareMatrix gram, Vector measured) {
  std::vector<Index> remaining(near_dependent_columns_.size());
  std::iota(remaining.begin(), remaining.end(), 0);
  std::vector<Index> independent;
  const auto estimate_noise = [&](Index k) {
    return candidates_.col(k).cwiseAbs2().dot(curvature_noise_);
  };
  while (true) {
    auto best = remaining.end();
    double best_ratio = 1;
    for (auto k = remaining.begin(); k != remaining.end(); ++k) {
      if (!(gram(*k, *k) > min_remainder_fraction * measured[*k])) continue;
      const double ratio = gram(*k, *k) / estimate_noise(*k);
      if (ratio > best_ratio) {
        best = k;
        best_ratio = ratio;
      }
    }
    if (best == remaining.end()) break;
    const Index pivot = independent.emplace_back(*best);
    remaining.erase(best);
    const Vector cross = gram.col(pivot);
    for (const Index k : remaining) {
      const double multiplier = cross[k] / cross[pivot];
      candidates_.col(k) -= multiplier * candidates_.col(pivot);
      gram.col(k) -= multiplier * cross;
      measured[k] += multiplier * multiplier * measured[pivot];
    }
    candidates_.col(pivot) /= std::sqrt(cross[pivot]);
  }

  std::vector<Index> null_indices;
  std::vector<Index> undecided;
  std::vector<Index> undecided_columns;
  for (const Index k : remaining) {
    const bool is_null =
        std::max(gram(k, k), 0.0) + min_remainder_fraction * measured[k] <= estimate_noise(k);
    (is_null ? null_indices : undecided).push_back(k);
    (is_null ? null_space_.redundant_indices : undecided_columns)
        .push_back(near_dependent_columns_[k]);
  }
  append_columns(low_curvature_directions_, candidates_(all_indices, independent));
  append_columns(null_space_.vectors, candidates_(all_indices, null_indices));
  candidates_ = DenseMatrix(candidates_(all_indices, undecided));
  near_dependent_columns_ = std::move(undecided_columns);
}

}  // namespace gradfit::solver
