#pragma once

#include <memory>

#include "solver/newton/hessian_factor.hpp"

/// The parts of the covariance of the parameters, in scaled units.
namespace gradfit::solver {

/// The factored Hessian H at `theta` for the given `curvature`, including the L2 penalty.
struct FactoredHessian {
  FactoredHessian(Objective& objective, const Vector& theta, const HessianSpec& spec,
                  CurvatureKind curvature);

  Evaluation point;
  std::unique_ptr<HessianFactor> factor;  ///< Null if the cells of the categories are too many.
  /// Whether the summed Hessian is too inaccurate, so that quadratic forms must be computed from
  /// the rows.
  bool is_ill_conditioned = false;
};

/// vᵀ H v for each of `vectors`, summed over the rows.
Vector compute_quadratic_forms(Objective& objective, const Evaluation& point,
                               const DenseMatrix& vectors);

/// White's sandwich estimator: cᵀ H⁻¹ B H⁻¹ c, where B is the covariance of the gradient.
class SandwichEstimator {
 public:
  /// Sums B by `spec`, unless `uses_rows` asks for a pass per call instead.
  SandwichEstimator(Objective& objective, const Vector& theta, const HessianSpec& spec,
                    bool uses_rows);

  /// `solutions` are H⁻¹ c for each contrast c.
  [[nodiscard]] Vector compute_variances(const DenseMatrix& solutions) const;

 private:
  Objective& objective_;
  Evaluation meat_;
};

/// Whether `contrast` has a component in the Hessian's null space, so its term is not estimable.
bool is_unidentified(const Vector& contrast, const DenseMatrix& null_vectors);

/// Returns the factor that turns H⁻¹ into the covariance. `point` is that of a `FactoredHessian`.
double compute_variance_scale(const Objective& objective, const Evaluation& point,
                              double degrees_of_freedom);

/// Huber's correction of the least-squares variance. `inlier_fraction` is the fraction of rows with
/// |residual| ≤ epsilon.
double compute_huber_correction(double inlier_fraction, double rank, double row_count);

}  // namespace gradfit::solver
