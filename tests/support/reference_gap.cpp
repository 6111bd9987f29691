#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using Real = long double;
using RealVector = std::vector<Real>;

/// The L2-penalized squared or logistic objective on shifted columns. The intercept is the last
/// parameter.
class ReferenceObjective {
 public:
  ReferenceObjective(const TestRows& rows, const Options& options)
      : rows_(rows),
        is_logistic_(options.loss == Loss::logistic),
        intercept_value_(options.intercept == true ? 1 : 0),
        weights_(rows.size(), 1),
        center_(rows.column_count),
        penalty_(rows.column_count + 1) {
    std::copy(rows.weights.begin(), rows.weights.end(), weights_.begin());
    const Real total_weight = std::accumulate(weights_.begin(), weights_.end(), Real{0});
    for (Real& weight : weights_) weight /= total_weight;
    for (std::size_t j = 0; j < rows.column_count; ++j) {
      Real mean = 0;
      Real variance = 0;
      for (std::size_t i = 0; i < rows.size(); ++i) mean += weights_[i] * rows.at(i, j);
      for (std::size_t i = 0; i < rows.size(); ++i)
        variance += weights_[i] * (rows.at(i, j) - mean) * (rows.at(i, j) - mean);
      center_[j] = intercept_value_ * rows.at(0, j);
      penalty_[j] = options.l2.value_or(0) * (options.standardize == true ? variance : 1);
    }
  }

  /// Returns the parameters of `model` for the shifted columns.
  [[nodiscard]] RealVector get_parameters(const Model& model) const {
    RealVector theta(model.coefficients.begin(), model.coefficients.end());
    theta.push_back(
        std::inner_product(center_.begin(), center_.end(), theta.begin(), Real{model.intercept}) +
        model.intercept_remainder.value_or(0));
    return theta;
  }

  /// Returns the objective at `theta`. If `system` is not null, it receives the Hessian augmented
  /// with the gradient as its last column.
  Real evaluate(const RealVector& theta, std::vector<RealVector>* system = nullptr) const {
    const std::size_t size = theta.size();
    if (system != nullptr) system->assign(size, RealVector(size + 1));
    Real total = 0;
    RealVector z(size, intercept_value_);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      for (std::size_t j = 0; j + 1 < size; ++j) z[j] = rows_.at(i, j) - center_[j];
      const Real margin = std::inner_product(z.begin(), z.end(), theta.begin(), Real{0});
      const Real y = rows_.y[i];
      const Real error_log_odds = (1 - 2 * y) * margin;
      total += weights_[i] * (is_logistic_ ? std::max<Real>(error_log_odds, 0) +
                                                 std::log1p(std::exp(-std::abs(error_log_odds)))
                                           : (margin - y) * (margin - y));
      if (system == nullptr) continue;
      const Real error_probability = 1 / (1 + std::exp(-error_log_odds));
      const Real derivative = is_logistic_ ? (1 - 2 * y) * error_probability : 2 * (margin - y);
      const Real curvature = is_logistic_ ? error_probability / (1 + std::exp(error_log_odds)) : 2;
      for (std::size_t j = 0; j < size; ++j) {
        for (std::size_t k = 0; k < size && z[j] != 0; ++k)
          (*system)[j][k] += weights_[i] * curvature * z[j] * z[k];
        (*system)[j][size] += weights_[i] * derivative * z[j];
      }
    }
    for (std::size_t j = 0; j < size; ++j) {
      total += penalty_[j] * theta[j] * theta[j] / 2;
      if (system == nullptr) continue;
      (*system)[j][j] += penalty_[j];
      (*system)[j][size] += penalty_[j] * theta[j];
    }
    return total;
  }

 private:
  const TestRows& rows_;
  bool is_logistic_;
  Real intercept_value_;
  RealVector weights_;
  RealVector center_;
  RealVector penalty_;
};

/// Solves the augmented `system`. An unknown whose pivot is not positive is set to 0.
RealVector solve_gauss_jordan(std::vector<RealVector> system) {
  const std::size_t size = system.size();
  for (std::size_t j = 0; j < size; ++j) {
    for (std::size_t k = 0; k < size && system[j][j] > 0; ++k) {
      const Real factor = k == j ? 0 : system[k][j] / system[j][j];
      for (std::size_t l = j; l <= size; ++l) system[k][l] -= factor * system[j][l];
    }
  }
  RealVector solution(size);
  for (std::size_t j = 0; j < size; ++j)
    solution[j] = system[j][j] > 0 ? system[j][size] / system[j][j] : 0;
  return solution;
}

}  // namespace

double compute_reference_gap(const TestRows& rows, const Model& model) {
  const ReferenceObjective objective(rows, model.options);
  RealVector theta = objective.get_parameters(model);
  const Real initial_value = objective.evaluate(theta);
  Real best_value = initial_value;
  for (bool improved = true; improved;) {
    std::vector<RealVector> system;
    objective.evaluate(theta, &system);
    const RealVector step = solve_gauss_jordan(system);
    improved = false;
    for (int halving_count = 0; halving_count < 4 && !improved; ++halving_count) {
      RealVector candidate = theta;
      for (std::size_t j = 0; j < candidate.size(); ++j)
        candidate[j] -= std::ldexp(step[j], -halving_count);
      const Real value = objective.evaluate(candidate);
      improved = value < best_value * (1 - 1e-15L);
      if (improved) std::tie(theta, best_value) = std::pair(candidate, value);
    }
  }
  return static_cast<double>((initial_value - best_value) / best_value);
}

}  // namespace gradfit::test
