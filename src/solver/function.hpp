#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <limits>
#include <span>

namespace gradfit::solver {

using Vector = Eigen::VectorXd;
using SquareMatrix = Eigen::MatrixXd;
using DenseMatrix = Eigen::MatrixXd;
using Index = Eigen::Index;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double machine_epsilon = std::numeric_limits<double>::epsilon();
constexpr double min_normal = std::numeric_limits<double>::min();

#if EIGEN_VERSION_AT_LEAST(3, 4, 90)
inline const auto all_indices = Eigen::placeholders::all;
#else
inline const auto all_indices = Eigen::all;
#endif

template <class Dense>
std::span<const double> as_span(const Dense& values) {
  return {values.data(), static_cast<std::size_t>(values.size())};
}

inline Eigen::Map<const Vector> as_vector(std::span<const double> values) {
  return {values.data(), std::ssize(values)};
}

/// Copies a matrix of `size` rows, of which `values` holds the lower triangle in column-major
/// order.
inline SquareMatrix make_symmetric(std::span<const double> values, Index size) {
  return Eigen::Map<const SquareMatrix>(values.data(), size, size).selfadjointView<Eigen::Lower>();
}

/// Moves `value` towards zero by `threshold`, stopping at zero: the L1 proximal operator.
inline double soft_threshold(double value, double threshold) {
  return value - std::clamp(value, -threshold, threshold);
}

/// Parameters `theta`, with the value and gradient of a function there.
struct Point {
  Vector theta;
  double value = 0;
  Vector gradient;
};

/// A function that batch gradient descent can minimize.
class DifferentiableFunction {
 public:
  virtual ~DifferentiableFunction() = default;

  /// Sets the value and gradient at `point.theta`.
  virtual void evaluate(Point& point) = 0;
  /// The Lipschitz constant of the gradient: the largest Hessian eigenvalue at any point. The first
  /// call may be expensive.
  virtual double get_lipschitz_constant() = 0;
  [[nodiscard]] virtual bool is_quadratic() const = 0;
  /// If not empty, the value includes Σ l1 |θ| with these weights, but the gradient excludes it.
  [[nodiscard]] virtual const Vector& get_l1_weights() const = 0;
};

}  // namespace gradfit::solver
