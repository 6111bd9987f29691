// The loss of one row on the device, from the definitions in src/loss.
#pragma once

#include "backend/cuda/kernels.hpp"

namespace gradfit::cuda {

__device__ inline double get_scaled_weight(const LossRows& rows, std::size_t row) {
  return rows.weights != nullptr ? rows.weights[row] * rows.weight_scale : rows.weight_scale;
}

/// Returns `weight` × `term`, or 0 if `weight` is 0, even if `term` has overflowed.
__device__ inline double apply_weight(double weight, double term) {
  return weight > 0 ? weight * term : 0;
}

/// Returns the terms of one output of a row, from its weighted `derivative` and `curvature`.
__device__ inline LossSums make_terms(const LossRows& rows, double derivative, double curvature,
                                      bool is_in_pearson) {
  return {0, derivative,
          rows.curvature_kind == CurvatureKind::outer_product ? derivative * derivative : curvature,
          rows.computes_pearson && is_in_pearson && derivative != 0
              ? derivative * (derivative / curvature)
              : 0};
}

/// Returns the terms of `row` under a loss with one output, and stores those that `rows` has arrays
/// for. `margin` excludes the offset.
__device__ inline LossSums evaluate_row(const LossRows& rows, std::size_t row, double margin) {
  const double y = rows.targets[row] - rows.target_shift;
  if (rows.offsets != nullptr) margin += rows.offsets[row];
  const auto result = loss::visit_loss(rows.loss, [&](auto function) {
    loss::LossDerivatives<double> terms = function.compute_derivatives(y, margin);
    if (rows.curvature_kind == CurvatureKind::expected) {
      terms.curvature = function.compute_expected_curvature(margin, terms);
    } else if (rows.damping > 0) {
      terms.curvature += rows.damping * function.compute_damping_curvature(y, margin, terms);
    }
    return terms;
  });
  const double weight = get_scaled_weight(rows, row);
  LossSums terms = make_terms(rows, apply_weight(weight, result.derivative),
                              apply_weight(weight, result.curvature), true);
  terms.loss = apply_weight(weight, result.value);
  if (rows.derivatives != nullptr) rows.derivatives[row] = terms.derivative;
  if (rows.curvatures != nullptr) rows.curvatures[row] = terms.curvature;
  return terms;
}

}  // namespace gradfit::cuda
