// Ridge regression in dual form, for more columns than rows. The coefficients are a linear
// combination of the rows, θ = D Σ w c z, where the penalty is ½ l2 θᵀD⁻¹θ. At the optimum each
// row's residual equals ½ l2 c, and the weighted mean square of the difference is the duality gap.
// With no penalty, this gives the minimum-norm solution.

#include <cmath>
#include <utility>

#include "solver/multi_target/shared_factor.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"
#include "solver/newton/row_gram.hpp"

namespace gradfit::solver {
namespace {

/// Solves the dual problem with one Cholesky factorisation of the rows' Gram matrix.
class DualFactor : public SharedFactor {
 public:
  DualFactor(const ScaledTargets& targets, double l2)
      : targets_(targets),
        objective_(targets.objective),
        half_l2_(l2 / 2),
        sqrt_metric_(invert_or_zero(objective_.get_parameterization().penalty_scale)),
        sqrt_weights_(targets.rows.x.rows),
        dual_coefficients_(DenseMatrix::Zero(sqrt_weights_.size(), targets.get_target_count())) {
    for (Index i = 0; i < sqrt_weights_.size(); ++i)
      sqrt_weights_[i] =
          std::sqrt(get_weight(targets.rows, i) / objective_.get_shape().total_weight);
    sqrt_metric_[sqrt_metric_.size() - 1] = 0;
    rank = objective_.get_shape().row_count - (objective_.has_intercept() ? 1 : 0);
  }

  /// Forms and factors the Gram matrix. Returns whether it is well enough conditioned.
  bool factorize() {
    constexpr double min_pivot = 1e-9;  // Each step then gains about six digits.
    ThreadPool& thread_pool = objective_.get_thread_pool();
    factor_ = compute_row_gram(make_scaled_rows(), sqrt_metric_.size() - 1, &thread_pool);
    const Index size = sqrt_weights_.size();
    const Vector squared_norms =
        Vector::NullaryExpr(size, [&](Index i) { return factor_.get_row(i)[i]; });
    // The intercept direction gets the mean squared row norm as its weight. This keeps the matrix
    // positive definite, and changes no solution, because the dual coefficients sum to zero.
    const double intercept_weight = objective_.has_intercept() ? squared_norms.mean() : 0;
    diagonal_scale_ = invert_or_zero(
        (squared_norms.array() + intercept_weight * sqrt_weights_.array().square() + half_l2_)
            .sqrt()
            .matrix());
    for (Index i = 0; i < size; ++i) {
      double* row = factor_.get_row(i);
      for (Index j = i + 1; j < size; ++j)
        row[j] = (row[j] + intercept_weight * sqrt_weights_[i] * sqrt_weights_[j]) *
                 diagonal_scale_[i] * diagonal_scale_[j];
      row[i] = 1;
    }
    if (!squared_norms.allFinite() || !factor_.factorize(min_pivot, &thread_pool).empty())
      return false;
    intercept_solution_ = solve(sqrt_weights_);
    return true;
  }

  LossesAndGaps evaluate(const DenseMatrix& theta) override {
    dual_residuals_.resize(dual_coefficients_.rows(), dual_coefficients_.cols());
    MultiTargetGradient spec = targets_.spec;
    spec.theta = as_span(theta);
    spec.residuals = {dual_residuals_.data(), static_cast<std::size_t>(dual_residuals_.size())};
    const MultiTargetGradient::Result sums = objective_.get_dataset().reduce(spec);
    dual_residuals_ =
        sqrt_weights_.asDiagonal() * (dual_residuals_ - half_l2_ * dual_coefficients_);
    return {as_vector(sums.losses), dual_residuals_.colwise().squaredNorm()};
  }

  void take_step(DenseMatrix& theta) override {
    if (theta.size() == 0)
      theta = DenseMatrix::Zero(objective_.size(), targets_.get_target_count());
    DenseMatrix dual_steps = solve(std::move(dual_residuals_));
    for (Index k = 0; k < theta.cols() && objective_.has_intercept(); ++k) {
      const double intercept =
          sqrt_weights_.dot(dual_steps.col(k)) / sqrt_weights_.dot(intercept_solution_);
      theta(theta.rows() - 1, k) += intercept;
      dual_steps.col(k) -= intercept * intercept_solution_;
    }
    dual_steps = invert_or_zero(sqrt_weights_).asDiagonal() * dual_steps;
    dual_coefficients_ += dual_steps;
    const std::vector<double> zero_shifts(theta.cols());
    const MultiTargetGradient::Result sums = objective_.get_dataset().reduce(MultiTargetGradient{
        targets_.spec.scaling, {dual_steps.data(), 1, dual_steps.rows()}, zero_shifts});
    // Multiplies by √D twice, because D itself can overflow.
    theta +=
        sqrt_metric_.asDiagonal() *
        (sqrt_metric_.asDiagonal() *
         Eigen::Map<const DenseMatrix>(sums.residual_products.data(), theta.rows(), theta.cols()));
  }

 private:
  /// Returns each row as √w √D z, without the intercept.
  [[nodiscard]] ScaledRows make_scaled_rows() const {
    const Matrix& x = targets_.rows.x;
    const ColumnScaling& scaling = objective_.get_scaling();
    const Vector scale = sqrt_metric_.cwiseProduct(as_vector(scaling.scale));
    ScaledRows scaled;
    scaled.values.resize(count_stored_entries(x));
    RowReader reader(x);
    for (std::size_t i = 0; i < x.rows; ++i) {
      const Row row = reader[i];
      const double sqrt_weight = sqrt_weights_[static_cast<Index>(i)];
      double* values = scaled.values.data() + scaled.starts.back();
      for (std::size_t entry = 0; entry < row.values.size() && sqrt_weight > 0; ++entry) {
        const std::size_t j = row.get_column(entry);
        values[entry] =
            (row.values[entry] - scaling.shift[j]) * scale[static_cast<Index>(j)] * sqrt_weight;
      }
      if (x.is_sparse())
        scaled.columns.insert(scaled.columns.end(), row.columns, row.columns + row.values.size());
      scaled.starts.push_back(scaled.starts.back() + row.values.size());
    }
    return scaled;
  }

  /// Solves with the Gram matrix for each column of `right_side`.
  [[nodiscard]] DenseMatrix solve(DenseMatrix right_side) const {
    right_side = diagonal_scale_.asDiagonal() * right_side;
    factor_.solve(right_side.data(), right_side.cols(), objective_.get_thread_pool());
    right_side = diagonal_scale_.asDiagonal() * right_side;
    return right_side;
  }

  const ScaledTargets& targets_;
  Objective& objective_;
  double half_l2_;
  Vector sqrt_metric_;  ///< √D
  Vector sqrt_weights_;
  DenseMatrix dual_coefficients_;  ///< c, for each row and target.
  DenseMatrix dual_residuals_;     ///< √w (residual − ½ l2 c).
  Vector diagonal_scale_;          ///< Scales the matrix to a unit diagonal.
  linalg::Cholesky factor_;
  Vector intercept_solution_;  ///< The solution for the right side √w.
};

}  // namespace

std::unique_ptr<SharedFactor> make_dual_factor(const ScaledTargets& targets, double l2) {
  auto dual = std::make_unique<DualFactor>(targets, l2);
  return dual->factorize() ? std::move(dual) : nullptr;
}

}  // namespace gradfit::solver
