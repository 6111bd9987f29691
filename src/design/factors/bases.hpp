#pragma once

#include "design/factors/value_sample.hpp"
#include "formula/variable.hpp"
#include "gradfit/design.hpp"

/// Learns the `Basis` of a transform from the training values of its argument, of which `sample`
/// must have at least two. Each function throws `Error` if the options do not suit those values.
namespace gradfit::design {

/// Powers of the argument, or R's polynomials that are orthonormal over the rows.
Basis make_polynomial_basis(const formula::TransformOptions& options, const ValueSample& sample);
/// For `center`, `standardize` and `scale`.
Basis make_scaling_basis(formula::Transform transform, const ValueSample& sample);
/// B-splines with the knots of patsy's and R's `bs`.
Basis make_b_spline_basis(const formula::TransformOptions& options, const ValueSample& sample);
/// Natural cubic splines, each of which is 1 at one knot and 0 at the others, for `ns` and `cr`.
Basis make_natural_spline_basis(formula::Transform transform,
                                const formula::TransformOptions& options,
                                const ValueSample& sample);
/// The functions of `FactorKind::smooth`.
Basis make_smooth_basis(const formula::TransformOptions& options, const ValueSample& sample);

}  // namespace gradfit::design
