#include "solver/inference/contrast_intervals.hpp"

#include <Eigen/QR>
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>

#include "core/random.hpp"
#include "solver/categories/grouped_spec.hpp"
#include "solver/categories/level_null_space.hpp"
#include "solver/inference/covariance.hpp"
#include "solver/inference/distributions.hpp"
#include "solver/inference/terms.hpp"
#include "solver/newton/default_solver.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// The covariance of a fit's parameters, as an operator on contrasts.
class ContrastCovariance {
 public:
  ContrastCovariance(const Problem& problem, std::span<const std::size_t> omitted_features)
      : objective_(make_default_objective(problem)),
        is_grouped_(is_grouped_hessian_cheaper(objective_)),
        omitted_features_(std::from_range, omitted_features) {}

  /// Makes the passes over the rows. `compute_half_widths` requires that it has succeeded.
  std::optional<IntervalFailure> estimate_covariance(const Equations& equations, bool is_robust) {
    if (!is_grouped_ && !is_dense_hessian_affordable()) return IntervalFailure::too_many_parameters;
    const Vector theta = objective_.get_parameterization().to_scaled_units(equations);
    HessianSpec spec = is_grouped_ ? make_grouped_spec(objective_) : HessianSpec();
    if (objective_.get_shape().get_parameter_count() <= max_factored_parameter_count)
      spec.max_cell_count = SIZE_MAX;  // They are fewer than the dense entries.
    expected_ = std::make_unique<FactoredHessian>(objective_, theta, spec, CurvatureKind::expected);
    if (!expected_->factor) return IntervalFailure::too_many_parameters;

    const loss::Traits& traits = objective_.get_loss_traits();
    const auto row_count = static_cast<double>(objective_.get_shape().row_count);
    auto parameter_count = static_cast<double>(Terms(objective_).total_count - find_null_space());
    if (traits.has_dispersion && objective_.has_l2()) parameter_count -= estimate_penalty_trace();
    const double degrees_of_freedom = row_count - parameter_count;
    if (traits.has_dispersion && degrees_of_freedom < 1)
      return IntervalFailure::no_degrees_of_freedom;
    variance_scale_ = compute_variance_scale(objective_, expected_->point, degrees_of_freedom);
    critical_value_ =
        StudentT{traits.is_quadratic ? degrees_of_freedom : HUGE_VAL}.compute_critical_value(0.05);

    is_robust &= !objective_.has_l2();
    if (traits.has_epsilon || (is_robust && traits.has_dispersion && !traits.is_quadratic)) {
      observed_ =
          std::make_unique<FactoredHessian>(objective_, theta, spec, CurvatureKind::observed);
      if (!observed_->factor) return IntervalFailure::too_many_parameters;
    }
    if (traits.has_epsilon)
      variance_scale_ *= compute_huber_correction(observed_->point.sums.sum_curvatures(),
                                                  parameter_count, row_count);
    if (!is_at_optimum()) return IntervalFailure::not_at_optimum;
    if (is_robust) sandwich_.emplace(objective_, theta, spec, false);
    return {};
  }

  [[nodiscard]] std::vector<double> compute_half_widths(const Contrasts& contrasts) const {
    const Index feature_count = std::ssize(contrasts.feature_indices);
    const Eigen::Map<const DenseMatrix> weights(contrasts.weights.data(), feature_count,
                                                std::ssize(contrasts.weights) / feature_count);
    const Vector scales = as_vector(objective_.get_scaling().scale)(contrasts.feature_indices);
    const DenseMatrix scaled_weights = scales.asDiagonal() * weights;
    Vector variances = compute_variances(contrasts, scaled_weights);
    for (Index j = 0; j < feature_count; ++j) {
      if (scales[j] != 0 ||
          std::ranges::binary_search(omitted_features_, contrasts.feature_indices[j]))
        continue;
      // The feature is constant on the rows, such as a combination of levels that never occurs.
      for (Index k = 0; k < variances.size(); ++k) {
        if (weights(j, k) != 0) variances[k] = NAN;
      }
    }
    std::vector<double> half_widths;
    for (Index k = 0; k < variances.size(); ++k) {
      const bool is_estimable =
          null_vectors_.cols() == 0 ||
          !is_unidentified(expand_to_parameters(contrasts, scaled_weights.col(k)), null_vectors_);
      half_widths.push_back(is_estimable ? critical_value_ * std::sqrt(variances[k]) : NAN);
    }
    return half_widths;
  }

 private:
  [[nodiscard]] bool is_dense_hessian_affordable() const {
    // About 10 s of one core, or the passes of a typical fit that avoids the Hessian.
    constexpr double max_cycles = 3e10;
    constexpr double max_pass_count = 100;
    return objective_.get_shape().get_parameter_count() <= max_factored_parameter_count &&
           objective_.get_dataset().estimate_hessian() <=
               std::max(max_cycles, max_pass_count * objective_.estimate_pass());
  }

  /// Sets `null_vectors_`, and returns the dimension of the Hessian's null space.
  std::size_t find_null_space() {
    null_vectors_ = expected_->factor->get_null_space().vectors;
    const auto dense_dimension = static_cast<std::size_t>(null_vectors_.cols());
    if (!is_grouped_) return dense_dimension;
    const LevelNullSpace levels = expected_->factor->get_levels()->find_null_space();
    const auto append_vector = [&](const Vector& vector) {
      null_vectors_.conservativeResize(vector.size(), null_vectors_.cols() + 1);
      null_vectors_.rightCols(1) = vector;
    };
    for (Index k = 0; k < levels.probed_vectors.cols(); ++k)
      append_vector(levels.probed_vectors.col(k));
    if (levels.component_count > 0) {
      // A contrast that is orthogonal to a random combination of the components is to all of them.
      Random random(0);
      Vector probe(objective_.size());
      for (double& entry : probe) entry = random.draw_uniform();
      Vector remainder = probe;
      levels.remove_components(remainder);
      append_vector(probe - remainder);
    }
    return dense_dimension + levels.get_dimension();
  }

  /// Returns the trace of H⁻¹ times the penalty, by which the effective parameters are fewer than
  /// the rank. It is exact if each penalized parameter has its own probe, and otherwise
  /// Hutchinson's estimate.
  [[nodiscard]] double estimate_penalty_trace() const {
    // The error is then below the square root of an eighth of the parameter count.
    constexpr Index min_probe_count = 16;
    constexpr Index max_entry_count = 1'000'000;  // Exact up to 1,000 dense parameters.
    const Vector& l2 = objective_.get_l2_weights();
    const Index probe_count = std::min(
        l2.size(), std::max(min_probe_count, is_grouped_ ? 0 : max_entry_count / l2.size()));
    DenseMatrix probes = DenseMatrix::Zero(l2.size(), probe_count);
    Random random(0);
    for (Index j = 0; j < l2.size(); ++j)
      probes(j, j % probe_count) = std::copysign(std::sqrt(l2[j]), random.draw_uniform() - 0.5);
    return probes.cwiseProduct(solve_in_blocks(*expected_, probes)).sum();
  }

  [[nodiscard]] bool is_at_optimum() const {
    // A Newton step then changes no contrast by over a tenth of its standard error.
    constexpr double max_squared_distance = 0.01;
    constexpr double max_gap = 100 * default_tolerance;  // For an exact fit, whose variance is 0.
    const Evaluation& point = expected_->point;
    const double decrement = point.gradient.dot(expected_->factor->solve(point.gradient).col(0));
    return decrement <= std::max(max_squared_distance * variance_scale_,
                                 max_gap * objective_.get_gap_scale(point.value));
  }

  [[nodiscard]] DenseMatrix solve_in_blocks(const FactoredHessian& hessian, DenseMatrix rhs) const {
    const Index block_size = is_grouped_ ? 8 : rhs.cols();  // A grouped solve takes a cache line.
    for (Index first = 0; first < rhs.cols(); first += block_size) {
      auto block = rhs.middleCols(first, std::min(block_size, rhs.cols() - first));
      block = hessian.factor->solve(block);
    }
    return rhs;
  }

  /// Converts `columns`, which have a row for each feature of `contrasts`, to parameter vectors.
  [[nodiscard]] DenseMatrix expand_to_parameters(const Contrasts& contrasts,
                                                 const DenseMatrix& columns) const {
    const Index output_count = objective_.get_output_count();
    DenseMatrix vectors = DenseMatrix::Zero(objective_.size(), columns.cols());
    for (const auto [j, feature] : std::views::enumerate(contrasts.feature_indices))
      vectors.row(static_cast<Index>(feature * output_count + contrasts.equation_index)) =
          columns.row(j);
    center_classes(vectors, output_count);
    return vectors;
  }

  /// The points of a curve span few dimensions, so only an orthonormal basis of them is solved for.
  [[nodiscard]] Vector compute_variances(const Contrasts& contrasts,
                                         const DenseMatrix& scaled_weights) const {
    const Eigen::ColPivHouseholderQR<DenseMatrix> decomposition(scaled_weights);
    Vector variances = Vector::Zero(scaled_weights.cols());
    if (decomposition.rank() == 0) return variances;
    const DenseMatrix basis = decomposition.householderQ() *
                              DenseMatrix::Identity(scaled_weights.rows(), decomposition.rank());
    const DenseMatrix coordinates = basis.transpose() * scaled_weights;
    const DenseMatrix vectors = expand_to_parameters(contrasts, basis);
    const DenseMatrix solutions =
        solve_in_blocks(sandwich_ && observed_ ? *observed_ : *expected_, vectors);
    const SquareMatrix covariance = variance_scale_ * (vectors.transpose() * solutions);
    for (Index k = 0; k < variances.size(); ++k) {
      const Vector point = coordinates.col(k);
      variances[k] = std::max(0.0, sandwich_ ? sandwich_->compute_variances(solutions * point)[0]
                                             : point.dot(covariance * point));
    }
    return variances;
  }

  Objective objective_;
  bool is_grouped_;
  std::vector<std::size_t> omitted_features_;
  std::unique_ptr<FactoredHessian> expected_;
  std::unique_ptr<FactoredHessian> observed_;  ///< Only for Huber's loss and for `sandwich_`.
  std::optional<SandwichEstimator> sandwich_;
  DenseMatrix null_vectors_;
  double variance_scale_ = 0;
  double critical_value_ = 0;
};

}  // namespace

std::expected<IntervalEstimator, IntervalFailure> make_interval_estimator(
    const Problem& problem, const Equations& equations,
    std::span<const std::size_t> omitted_features, bool is_robust) {
  const auto covariance = std::make_shared<ContrastCovariance>(problem, omitted_features);
  if (const auto failure = covariance->estimate_covariance(equations, is_robust))
    return std::unexpected(*failure);
  return [covariance](const Contrasts& contrasts) {
    return covariance->compute_half_widths(contrasts);
  };
}

}  // namespace gradfit::solver
