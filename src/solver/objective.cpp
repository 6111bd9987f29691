#include "solver/objective.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "solver/categories/grouped_spec.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {

namespace {

/// Makes each column's gradient sum to exactly zero over the classes, by deriving the entry of the
/// class with the most curvature from the others. That direction has no curvature, so it must not
/// get a gradient from rounding error.
void enforce_zero_class_sum(LossEvaluation::Result& sums) {
  const std::size_t class_count = sums.curvatures.size();
  const std::size_t derived_class =
      std::ranges::max_element(sums.curvatures) - sums.curvatures.begin();
  for (std::size_t first = 0; first < sums.gradient.size(); first += class_count) {
    double* column = &sums.gradient[first];
    column[derived_class] = 0;
    column[derived_class] = -std::accumulate(column, column + class_count, 0.0);
  }
}

}  // namespace

Objective::Objective(Dataset& dataset, const LossSpec& loss, Parameterization parameterization)
    : dataset_(dataset), loss_(loss), parameterization_(std::move(parameterization)) {
  update_penalty_weights();
  for (Index j = 0; j < parameterization_.penalty_factors.size(); ++j) {
    if (parameterization_.penalty_factors[j] == 0 && parameterization_.scaling.scale[j] != 0)
      unpenalized_features_.push_back(j);
  }
  parameterization_.scaling.weight_scale = 1 / dataset.get_shape().total_weight;
  parameterization_.scaling.output_count = dataset.get_shape().output_count;
  if (get_output_count() > 1) class_fractions_ = as_vector(dataset.compute_class_fractions());
}

void Objective::update_penalty_weights() {
  l2_ = repeat_per_output(parameterization_.l2, get_output_count());
  l1_ = repeat_per_output(parameterization_.l1, get_output_count());
  has_l2_ = parameterization_.l2.maxCoeff() > 0;
}

void Objective::change_penalty(Penalty penalty, Evaluation& point) {
  point.gradient -= l2_.cwiseProduct(point.theta);
  parameterization_.set_penalty(penalty);
  update_penalty_weights();
  point.gradient += l2_.cwiseProduct(point.theta);
  point.value = point.sums.loss + compute_penalty(point.theta);
}

void Objective::set_l1_multiplier(double multiplier, Evaluation& point) {
  Eigen::Map<DenseMatrix>(l1_.data(), get_output_count(), parameterization_.l1.size()).rowwise() =
      multiplier * parameterization_.l1.transpose();
  point.value = point.sums.loss + compute_penalty(point.theta);
}

Objective Objective::with_sign_penalty(const Vector& l1, const Vector& linear_term) const {
  Objective result = *this;
  result.l1_ = has_l1() ? Vector(l1_ + l1) : l1;
  result.linear_term_ = linear_term;
  result.unpenalized_features_.clear();  // `l1` may penalize them.
  return result;
}

LossEvaluation::Result Objective::compute_sums(const Vector& theta, LossEvaluation spec) {
  spec.point.loss = loss_;
  spec.point.scaling = &parameterization_.scaling;
  spec.point.theta = as_span(theta);
  return dataset_.reduce(spec);
}

double Objective::compute_penalty(const Vector& theta) const {
  const double l2_penalty = has_l2_ ? l2_.cwiseProduct(theta).dot(theta) / 2 : 0;
  // Combined per parameter, so that the two terms cancel exactly on the feasible side of a bound.
  if (linear_term_.size() > 0)
    return l2_penalty + theta.dot(l1_.cwiseProduct(theta.cwiseSign()) + linear_term_);
  return l2_penalty + (has_l1() ? theta.cwiseAbs().dot(l1_) : 0);
}

Evaluation Objective::evaluate(Vector theta, LossEvaluation extra_sums) {
  if (extra_sums.gradient == GradientKind::none) extra_sums.gradient = GradientKind::plain;
  extra_sums.caches_curvature &= !is_quadratic();
  Evaluation result;
  result.curvature = extra_sums.point.curvature;
  result.sums = compute_sums(theta, extra_sums);
  // A row of weight 0 can overflow a float, since the column statistics ignore it.
  if (extra_sums.point.allows_single_precision &&
      !std::isfinite(result.sums.loss + as_vector(result.sums.gradient).sum() +
                     as_vector(result.sums.diagonal).sum())) {
    extra_sums.point.allows_single_precision = false;
    result.sums = compute_sums(theta, extra_sums);
  }
  result.allows_single_precision = extra_sums.point.allows_single_precision;
  result.grouped_hessian = extract_grouped_hessian(*this, result.sums);
  if (get_output_count() > 1) enforce_zero_class_sum(result.sums);
  result.value = result.sums.loss + compute_penalty(theta);
  result.gradient = l2_.cwiseProduct(theta) + as_vector(std::exchange(result.sums.gradient, {}));
  if (!result.sums.gradient_low.empty()) result.gradient += as_vector(result.sums.gradient_low);
  if (linear_term_.size() > 0) result.gradient += linear_term_;
  result.theta = std::move(theta);
  return result;
}

HessianProduct::Result Objective::compute_products(const Evaluation& point,
                                                   std::span<const double> directions,
                                                   std::span<const std::size_t> feature_indices,
                                                   bool allows_single_precision) {
  HessianProduct spec{
      {loss_, &parameterization_.scaling, {}, point.curvature}, directions, feature_indices};
  spec.point.allows_single_precision = allows_single_precision;
  // A quadratic's Hessian is constant, so it keeps θ = 0, where the kernels skip the margins.
  if (!is_quadratic() || point.curvature == CurvatureKind::outer_product) {
    spec.point.theta = as_span(point.theta);
    if (const std::optional<CurvatureCache>& cache = point.sums.curvature_cache) {
      spec.point.damping = cache->damping;
      spec.cached_curvatures = cache->values;
    }
  }
  return dataset_.reduce(spec);
}

HessianProducts Objective::multiply_hessian(const Evaluation& point,
                                            const DenseMatrix& directions) {
  const HessianProduct::Result sums = compute_products(point, as_span(directions));
  const Index direction_count = directions.cols();
  HessianProducts products{l2_.asDiagonal() * directions,
                           make_symmetric(sums.direction_gram, direction_count)};
  if (has_l2_) products.gram += directions.transpose() * products.hessian_times_directions;
  products.hessian_times_directions +=
      Eigen::Map<const DenseMatrix>(sums.products.data(), size(), direction_count);
  return products;
}

double Objective::multiply_hessian(const Evaluation& point, const Vector& direction,
                                   Vector& product, const FeatureSubset* subset,
                                   bool allows_single_precision) {
  std::span<const std::size_t> feature_indices;
  if (subset != nullptr && direction.size() < size()) feature_indices = subset->feature_indices;
  const bool has_subset = !feature_indices.empty();
  const HessianProduct::Result sums =
      compute_products(point, as_span(direction), feature_indices, allows_single_precision);
  const auto add_penalty = [&](const auto& l2) {
    product = l2.cwiseProduct(direction) + as_vector(sums.products);
    return sums.direction_gram[0] + (has_l2_ ? l2.cwiseProduct(direction).dot(direction) : 0);
  };
  return has_subset ? add_penalty(Vector(l2_(subset->parameter_indices))) : add_penalty(l2_);
}

bool Objective::has_single_precision_range() const {
  // Leaves most of a float's exponent range to the weights, probabilities and coefficients.
  constexpr double max_scale = 0x1p24;
  return std::ranges::all_of(get_scaling().scale, [](double scale) {
    return scale == 0 || (scale <= max_scale && scale >= 1 / max_scale);
  });
}

Index Objective::find_majority_class() const {
  Index output = 0;
  if (get_output_count() > 1) class_fractions_.maxCoeff(&output);
  return output;
}

double Objective::compute_mean_margin() const {
  const ColumnSummary& target = dataset_.get_target_summary();
  // One log-link loss allows negative targets, and the link is undefined if their mean is ≤ 0.
  return loss::apply_link(
      loss_, traits_.has_log_link && target.mean <= 0 ? target.standard_deviation : target.mean);
}

Vector Objective::compute_null_model() const {
  // Under extreme weights a class fraction can round to 0 or 1, which the link maps to infinity.
  constexpr double max_margin = 40;
  const ColumnScaling& scaling = parameterization_.scaling;
  Vector margins = class_fractions_.array().log();
  if (get_output_count() == 1)
    margins = Vector::Constant(1, compute_mean_margin() - scaling.target_shift);
  if (traits_.is_classification) margins = margins.cwiseMax(-max_margin).cwiseMin(max_margin);
  margins.array() -= dataset_.get_offset_summary().mean;
  center_classes(margins, get_output_count());
  Vector theta = Vector::Zero(size());
  theta.tail(get_output_count()) = scaling.scale.back() * margins;
  return theta;
}

std::vector<double> Objective::compute_null_curvatures() const {
  const Vector theta = compute_null_model().tail(get_output_count());
  if (get_output_count() == 1 && traits_.is_classification)
    return {loss::compute_derivatives(loss_, 0, theta[0]).curvature};
  if (get_output_count() == 1)
    return {
        loss::compute_derivatives(loss_, dataset_.get_target_summary().mean, compute_mean_margin())
            .curvature};
  std::vector<double> probabilities(theta.begin(), theta.end());
  loss::evaluate_softmax(0, probabilities);
  for (double& probability : probabilities) probability *= 1 - probability;
  return probabilities;
}

double Objective::get_null_loss_scale() const {
  if (get_output_count() > 1) return (1 - class_fractions_.squaredNorm()) / 2;
  const ColumnSummary& target = dataset_.get_target_summary();
  if (traits_.has_log_link) {
    const double relative_deviation =
        target.standard_deviation / loss::apply_inverse_link(loss_, compute_mean_margin());
    // Keeps the scale above the rounding error of the margin if the target is constant.
    constexpr double min_relative_deviation = 1e-3;
    return compute_null_curvatures().front() *
           std::pow(std::clamp(relative_deviation, min_relative_deviation, 1.0), 2);
  }
  return compute_null_mean_squared_error(target, has_intercept());
}

double Objective::get_gap_scale(double value) const {
  double scale = traits_.is_classification ? 0 : get_null_loss_scale();
  // Outliers can make the variance far larger than a robust loss, so epsilon² is used instead.
  constexpr double min_scale_fraction = 1e-7;  // In an exact fit, epsilon is near rounding error.
  if (traits_.has_epsilon && loss_.parameter > 0)
    scale = std::clamp(loss_.parameter * loss_.parameter, min_scale_fraction * scale, scale);
  return std::max({value, min_gap_scale_fraction * scale, min_normal});
}

double Objective::get_curvature_length_scale() const {
  constexpr double epsilon_fraction = 0.1;  // Few residuals cross epsilon over this distance.
  return traits_.has_epsilon ? epsilon_fraction * loss_.parameter : 1;
}

double Objective::compute_margin_change_bound(const Vector& step) const {
  return compute_margin_sensitivity(step, get_output_count()).dot(parameterization_.max_abs);
}

}  // namespace gradfit::solver
