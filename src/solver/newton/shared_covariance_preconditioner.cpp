#include "solver/newton/shared_covariance_preconditioner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {

std::optional<HessianApproximation> SharedCovariancePreconditioner::choose_approximation(
    const Objective& objective) {
  // The sampling error then spreads the preconditioned eigenvalues less than the differences
  // between the classes do.
  constexpr double rows_per_column = 20;
  const Shape& shape = objective.get_shape();
  if (shape.output_count == 1 || shape.is_sparse || !objective.has_full_l2() ||
      shape.feature_count > std::min(shape.row_count, max_factored_parameter_count))
    return std::nullopt;
  HessianApproximation approximation =
      HessianApproximation::make_sampled(objective.get_cost_model(), shape.with_one_output(),
                                         rows_per_column, objective.estimate_pass() / 4, true);
  approximation.single_precision = true;
  return approximation;
}

SharedCovariancePreconditioner::SharedCovariancePreconditioner(
    Objective& objective, const HessianApproximation& approximation)
    : objective_(&objective) {
  // Σ is the Hessian of half the squared loss, for one output and centered columns.
  const Parameterization& parameterization = objective.get_parameterization();
  ColumnScaling scaling = objective.get_scaling();
  scaling.output_count = 1;
  scaling.weight_scale /= 2;
  scaling.fixed_coefficients.clear();
  for (std::size_t j = 0; j < scaling.get_feature_count(); ++j) {
    if (scaling.scale[j] != 0) scaling.shift[j] += parameterization.mean[j] / scaling.scale[j];
  }
  HessianSpec spec{true, true, {}, approximation.row_fraction};
  if (approximation.row_fraction < 1) {
    const double squared_norm =
        (parameterization.mean_square - parameterization.mean.cwiseAbs2()).cwiseAbs().sum() +
        scaling.scale.back();
    spec.sampling_rates = {approximation.row_fraction *
                           static_cast<double>(objective.get_shape().row_count) / squared_norm};
  }
  covariance_ =
      objective.get_dataset()
          .reduce(LossEvaluation{.point = {{Loss::squared}, &scaling}, .hessian = std::move(spec)})
          .hessian;
}

void SharedCovariancePreconditioner::factorize(SharedFactor& shared,
                                               ThreadPool* thread_pool) const {
  constexpr double ridge = 2e-5;  // Exceeds the rounding error of single precision.
  const std::size_t size = objective_->get_shape().feature_count;
  const Vector& l2 = objective_->get_parameterization().l2;
  shared.factor = linalg::Cholesky(size);
  for (std::size_t j = 0; j < size; ++j) {
    double* row = shared.factor.get_row(j);
    for (std::size_t l = j; l < size; ++l)
      row[l] = shared.curvature * covariance_[j * (size + 1) + l];
    row[j] += l2[j] + ridge * row[j];
  }
  shared.factor.factorize(min_normal, thread_pool);
}

void SharedCovariancePreconditioner::assign_factors(const Vector& curvatures) {
  // A class's block is off by at most this ratio, which is less than its other errors.
  constexpr double min_ratio_limit = 1.25;
  constexpr std::size_t max_group_size = 8;  // The right-hand sides per read of a factor.
  constexpr double max_pass_count = 1;       // For the factorizations of one update.
  const std::size_t size = objective_->get_shape().feature_count;
  const double max_factor_count =
      std::clamp(max_pass_count * objective_->estimate_pass() / estimate_factorization(size), 2.0,
                 std::max(2.0, std::pow(static_cast<double>(max_factored_parameter_count) /
                                            static_cast<double>(size),
                                        2)));
  const double ratio_limit =
      std::max(min_ratio_limit,
               std::pow(curvatures.maxCoeff() / curvatures.minCoeff(), 0.5 / max_factor_count));

  std::vector<Index> classes(curvatures.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, {}, [&](Index k) { return curvatures[k]; });
  std::vector<SharedFactor> old_factors = std::exchange(factors_, {});
  groups_.clear();
  for (auto first = classes.begin(); first != classes.end();) {
    const double min_curvature = curvatures[*first];
    const auto last = std::find_if(first + 1, classes.end(), [&](Index k) {
      return curvatures[k] > ratio_limit * ratio_limit * min_curvature;
    });
    const double curvature = std::sqrt(min_curvature) * std::sqrt(curvatures[*(last - 1)]);
    const auto reusable = std::ranges::find_if(old_factors, [&](const SharedFactor& old) {
      return std::abs(std::log(old.curvature / curvature)) < std::log(ratio_limit) / 2;
    });
    factors_.push_back(reusable != old_factors.end() ? std::exchange(*reusable, {})
                                                     : SharedFactor{curvature});
    std::sort(first, last);
    while (first != last) {
      const auto end = first + std::min<std::ptrdiff_t>(max_group_size, last - first);
      groups_.push_back({factors_.size() - 1, {first, end}});
      first = end;
    }
  }
  old_factors.clear();

  std::vector<SharedFactor*> new_factors;
  for (SharedFactor& shared : factors_) {
    if (shared.factor.size() == 0) new_factors.push_back(&shared);
  }
  ThreadPool& thread_pool = objective_->get_thread_pool();
  // A larger factorization is divided among the threads, which also check for interrupts.
  if (new_factors.size() > 1 && estimate_factorization(size) < 3 * negligible_cycles) {
    thread_pool.for_each(new_factors.size(),
                         [&](std::size_t index) { factorize(*new_factors[index], nullptr); });
  } else {
    for (SharedFactor* shared : new_factors) factorize(*shared, &thread_pool);
  }
}

void SharedCovariancePreconditioner::for_each_group(
    const std::function<void(std::size_t)>& work) const {
  const auto cycles = static_cast<double>(objective_->size()) *
                      static_cast<double>(objective_->get_shape().feature_count) / 2;
  if (cycles > negligible_cycles / 30)
    return objective_->get_thread_pool().for_each(groups_.size(), work);
  for (std::size_t index = 0; index < groups_.size(); ++index) work(index);
}

void SharedCovariancePreconditioner::update(const JacobiPreconditioner& jacobi) {
  const Index class_count = objective_->get_output_count();
  const auto size = static_cast<Index>(objective_->get_shape().feature_count);
  inverse_curvatures_ = invert_or_zero(jacobi.curvatures);
  // Below this curvature, a class's block is only the penalty.
  const double min_curvature =
      std::max(min_normal, min_relative_curvature * jacobi.curvatures.maxCoeff());
  assign_factors(jacobi.curvatures.cwiseMax(min_curvature));
  for_each_group([&](std::size_t index) {
    ClassGroup& group = groups_[index];
    group.means = reshape_by_output(jacobi.center, class_count)(group.classes, Eigen::seqN(0, size))
                      .transpose();
    if (objective_->has_intercept()) return;
    group.solved_means = group.means;
    factors_[group.factor_index].factor.solve(group.solved_means.data(), group.classes.size());
    for (Index c = 0; c < group.means.cols(); ++c) {
      const double curvature = jacobi.curvatures[group.classes[c]];
      group.solved_means.col(c) *=
          curvature / (1 + curvature * group.means.col(c).dot(group.solved_means.col(c)));
    }
  });
}

void SharedCovariancePreconditioner::solve(const Vector& residual, Vector& out) const {
  const Index class_count = objective_->get_output_count();
  const auto size = static_cast<Index>(objective_->get_shape().feature_count);
  const bool has_intercept = objective_->has_intercept();
  out.resize(residual.size());
  for_each_group([&](std::size_t index) {
    const ClassGroup& group = groups_[index];
    const Index count = group.means.cols();
    DenseMatrix values(size, count);
    for (Index j = 0; j < size; ++j) {
      for (Index c = 0; c < count; ++c) values(j, c) = residual[j * class_count + group.classes[c]];
    }
    // Eliminating the intercept removes the rank-one term.
    for (Index c = 0; c < count && has_intercept; ++c)
      values.col(c) -= residual[size * class_count + group.classes[c]] * group.means.col(c);
    factors_[group.factor_index].factor.solve(values.data(), count);
    for (Index c = 0; c < count; ++c) {
      const Index k = group.classes[c];
      const Index intercept = size * class_count + k;
      const double mean_margin = group.means.col(c).dot(values.col(c));
      out[intercept] =
          has_intercept ? residual[intercept] * inverse_curvatures_[k] - mean_margin : 0;
      if (!has_intercept) values.col(c) -= mean_margin * group.solved_means.col(c);
    }
    for (Index j = 0; j < size; ++j) {
      for (Index c = 0; c < count; ++c) out[j * class_count + group.classes[c]] = values(j, c);
    }
  });
}

}  // namespace gradfit::solver
