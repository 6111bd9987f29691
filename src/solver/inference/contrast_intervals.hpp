#pragma once

#include <cstddef>
#include <expected>
#include <functional>
#include <span>
#include <vector>

#include "solver/solve.hpp"

namespace gradfit::solver {

/// Linear combinations of the coefficients of one equation. Under softmax, they apply to the
/// difference between that equation and the mean of all equations.
struct Contrasts {
  std::size_t equation_index = 0;
  std::vector<std::size_t> feature_indices = {};
  /// Row-major, with a row for each contrast and a column for each of `feature_indices`.
  std::vector<double> weights = {};
};

/// Returns the half-width of the 95% interval of each contrast, or NaN if it is not estimable.
using IntervalEstimator = std::function<std::vector<double>(const Contrasts&)>;

/// Why a fit has no `IntervalEstimator`.
enum class IntervalFailure { too_many_parameters, no_degrees_of_freedom, not_at_optimum };

/// Factors the Hessian of `problem`, with its L2 penalty, at `equations`. The covariance is its
/// inverse times the dispersion: the classical one without a penalty, and otherwise that of the
/// Bayesian posterior (Wood 2017, section 6.10). `is_robust` selects White's estimator for an
/// unpenalized fit. `omitted_features` are the ascending indices of the reference levels that
/// `problem.columns` fixes at 0. The result refers to `problem.train`.
std::expected<IntervalEstimator, IntervalFailure> make_interval_estimator(
    const Problem& problem, const Equations& equations,
    std::span<const std::size_t> omitted_features, bool is_robust);

}  // namespace gradfit::solver
