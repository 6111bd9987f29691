#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "backend/cpu/cpu_backend.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/loss_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

#include "loss/losses.inl"

/// The inputs of the loss for one tile.
struct TileRows {
  const double* y;
  const double* weights;  ///< Null if all weights are 1.
  double* margins;
  const double* intercepts;
  std::size_t padded_count;  ///< The row count, rounded up to a cache line.

  [[nodiscard]] HWY_INLINE Vec load_weight(std::size_t i, Vec scale) const {
    return weights != nullptr ? Mul(load(weights + i), scale) : scale;
  }
  [[nodiscard]] HWY_INLINE WidePack load_weight(std::size_t i, WidePack scale) const {
    return weights != nullptr ? WidePack::load_from(weights + i) * scale : scale;
  }
};

/// Returns `weight` × `term`, or 0 where `weight` is 0, even if `term` has overflowed.
HWY_INLINE Vec apply_weight(Vec weight, Pack term) {
  return IfThenElseZero(Gt(weight, Zero(tag)), Mul(weight, term.raw));
}

HWY_INLINE WidePack apply_weight(WidePack weight, WidePack term) {
  return {Pack(apply_weight(weight.low.raw, term.low)),
          Pack(apply_weight(weight.high.raw, term.high))};
}

HWY_INLINE double sum_values(const double* values, std::size_t padded_count) {
  Vec sum = Zero(tag);
  for (std::size_t i = 0; i < padded_count; i += lanes) sum = Add(sum, load(values + i));
  return sum_lanes(sum);
}

/// Evaluates a loss with one margin per row.
template <class LossFunction>
HWY_NOINLINE HWY_FLATTEN void evaluate_single_output(LossFunction function, const TileRows rows,
                                                     RowDerivatives& out) {
  const WidePack target_shift(out.point.scaling->target_shift);
  const WidePack weight_scale(out.point.scaling->weight_scale);
  const WidePack intercept(*rows.intercepts);
  double* const output_derivatives = out.derivatives.data();
  double* const output_curvatures = out.curvatures.data();
  Vec loss_sum = Zero(tag);
  Vec derivative_sum = Zero(tag);
  for (std::size_t i = 0; i < rows.padded_count; i += WidePack::size) {
    const WidePack weight = rows.load_weight(i, weight_scale);
    const LossDerivatives<WidePack> derivatives =
        function.compute_derivatives(WidePack::load_from(rows.y + i) - target_shift,
                                     WidePack::load_from(rows.margins + i) + intercept);
    const WidePack derivative = apply_weight(weight, derivatives.derivative);
    loss_sum = Add(loss_sum, apply_weight(weight, derivatives.value).add_halves());
    derivative_sum = Add(derivative_sum, derivative.add_halves());
    derivative.store_to(output_derivatives + i);
    apply_weight(weight, derivatives.curvature).store_to(output_curvatures + i);
  }
  out.loss += sum_lanes(loss_sum);
  out.derivative_sums[0] += sum_lanes(derivative_sum);
}

/// Replaces the curvatures with the expected or the damped ones.
template <class LossFunction>
HWY_NOINLINE void replace_single_output_curvatures(LossFunction function, const TileRows rows,
                                                   RowDerivatives& out) {
  const EvaluationPoint& point = out.point;
  for (std::size_t i = 0; i < rows.padded_count; i += lanes) {
    const Pack y = Pack(load(rows.y + i)) - Pack(point.scaling->target_shift);
    const Pack margin = Pack(load(rows.margins + i)) + Pack(*rows.intercepts);
    const LossDerivatives<Pack> derivatives = function.compute_derivatives(y, margin);
    const Pack curvature =
        point.curvature == CurvatureKind::expected
            ? function.compute_expected_curvature(margin, derivatives)
            : derivatives.curvature +
                  Pack(point.damping) * function.compute_damping_curvature(y, margin, derivatives);
    store(apply_weight(rows.load_weight(i, broadcast(point.scaling->weight_scale)), curvature),
          out.curvatures.data() + i);
  }
}

/// One `WidePack` of rows, with the interface that `Softmax` requires.
struct SoftmaxRows {
  double* margins;
  double* probabilities;
  double* derivatives;
  double* curvatures;
  std::size_t stride;
  WidePack weight;

  [[nodiscard]] HWY_INLINE WidePack get_margin(std::size_t k) const {
    return WidePack::load_from(margins + k * stride);
  }
  HWY_INLINE void set_margin(std::size_t k, WidePack value) const {
    value.store_to(margins + k * stride);
  }
  HWY_INLINE void store_class(std::size_t k, WidePack probability, WidePack derivative,
                              WidePack curvature) const {
    apply_weight(weight, probability).store_to(probabilities + k * stride);
    apply_weight(weight, derivative).store_to(derivatives + k * stride);
    apply_weight(weight, curvature).store_to(curvatures + k * stride);
  }
};

HWY_NOINLINE HWY_FLATTEN void evaluate_softmax_rows(const TileRows rows, RowDerivatives& out) {
  const WidePack weight_scale(out.point.scaling->weight_scale);
  Vec loss_sum = Zero(tag);
  for (std::size_t i = 0; i < rows.padded_count; i += WidePack::size) {
    const SoftmaxRows softmax_rows{rows.margins + i,
                                   out.probabilities.data() + i,
                                   out.derivatives.data() + i,
                                   out.curvatures.data() + i,
                                   out.stride,
                                   rows.load_weight(i, weight_scale)};
    for (std::size_t k = 0; k < out.output_count; ++k)
      softmax_rows.set_margin(k, softmax_rows.get_margin(k) + WidePack(rows.intercepts[k]));
    const WidePack losses = Softmax::compute_derivatives(WidePack::load_from(rows.y + i),
                                                         out.output_count, softmax_rows);
    loss_sum = Add(loss_sum, apply_weight(softmax_rows.weight, losses).add_halves());
  }
  out.loss += sum_lanes(loss_sum);
  for (std::size_t k = 0; k < out.output_count; ++k)
    out.derivative_sums[k] +=
        sum_values(out.derivatives.data() + k * out.stride, rows.padded_count);
}

/// Adds Σ derivative² / curvature to `out.pearson`. For softmax, only the target class contributes:
/// it alone has a negative derivative.
void add_pearson_statistic(std::size_t padded_count, RowDerivatives& out) {
  Vec sum = Zero(tag);
  const Vec limit = out.output_count > 1 ? Zero(tag) : broadcast(HUGE_VAL);
  for (std::size_t k = 0; k < out.output_count; ++k) {
    for (std::size_t i = k * out.stride; i < k * out.stride + padded_count; i += lanes) {
      const Vec derivative = Abs(Min(load(out.derivatives.data() + i), limit));
      const Vec term = Mul(derivative, Div(derivative, load(out.curvatures.data() + i)));
      sum = Add(sum, IfThenElseZero(Gt(derivative, Zero(tag)), term));
    }
  }
  out.pearson += sum_lanes(sum);
}

/// Writes `out.distances`.
void compute_margin_distances(const TileRows rows, RowDerivatives& out) {
  for (std::size_t i = 0; i < rows.padded_count; i += lanes) {
    const auto load_margin = [&](std::size_t k) {
      return Add(load(rows.margins + k * out.stride + i), broadcast(rows.intercepts[k]));
    };
    Vec max_margin = load_margin(0);
    for (std::size_t k = 1; k < out.output_count; ++k) max_margin = Max(max_margin, load_margin(k));
    for (std::size_t k = 0; k < out.output_count; ++k)
      store(Sub(max_margin, load_margin(k)), out.distances.data() + k * out.stride + i);
  }
}

/// Adds the logistic damping curvature at each of `out.distances` to the curvatures and
/// probabilities.
void add_softmax_damping(const TileRows rows, RowDerivatives& out) {
  const Pack damping(out.point.damping);
  const Vec weight_scale = broadcast(out.point.scaling->weight_scale);
  for (std::size_t k = 0; k < out.output_count; ++k) {
    for (std::size_t i = 0; i < rows.padded_count; i += lanes) {
      const std::size_t index = k * out.stride + i;
      const Vec extra = apply_weight(
          rows.load_weight(i, weight_scale),
          damping * Logistic::compute_damping_curvature(Pack(load(out.distances.data() + index))));
      store(Add(load(out.curvatures.data() + index), extra), out.curvatures.data() + index);
      store(Add(load(out.probabilities.data() + index), extra), out.probabilities.data() + index);
    }
  }
}

/// The rows that `center_margins` takes at once. It reads each class's values contiguously, while
/// its per-row sums stay in L1.
constexpr std::size_t max_centered_row_count = 256;

/// Subtracts each row's probability-weighted mean from its margins, for the padded range `rows`.
void center_margins(RowCurvatures probabilities, RowRange rows, const CurvatureProduct& product) {
  // Relative to the most probable class the mean is small, which avoids cancellation.
  double origins[max_centered_row_count];
  double max_probabilities[max_centered_row_count];
  double weights[max_centered_row_count];
  double means[max_centered_row_count];
  const std::size_t count = rows.size();
  for (double* values : {origins, max_probabilities, weights, means})
    std::fill_n(values, count, 0.0);
  const auto get_probabilities = [&](std::size_t k) {
    return probabilities.values + k * probabilities.stride + rows.first;
  };
  const auto get_margins = [&](std::size_t k) {
    return product.margins + k * product.stride + rows.first;
  };
  // Cached probabilities come from memory, in pieces too short for the hardware prefetcher.
  constexpr std::size_t prefetch_class_count = 4;
  const auto prefetch_offset =
      static_cast<std::ptrdiff_t>(prefetch_class_count * probabilities.stride * sizeof(double));
  for (std::size_t k = 0; k < product.output_count; ++k) {
    const double* class_probabilities = get_probabilities(k);
    double* margins = get_margins(k);
    const Vec intercept = broadcast(product.intercepts[k]);
    for (std::size_t i = 0; i < count; i += lanes) {
      prefetch(class_probabilities + i, prefetch_offset);
      const Vec probability = load(class_probabilities + i);
      const Vec margin =
          IfThenElseZero(Gt(probability, Zero(tag)), Add(load(margins + i), intercept));
      const Vec max_probability = load(max_probabilities + i);
      store(margin, margins + i);
      store(IfThenElse(Gt(probability, max_probability), margin, load(origins + i)), origins + i);
      store(Max(probability, max_probability), max_probabilities + i);
    }
  }
  for (std::size_t k = 0; k < product.output_count; ++k) {
    const double* class_probabilities = get_probabilities(k);
    const double* margins = get_margins(k);
    for (std::size_t i = 0; i < count; i += lanes) {
      const Vec probability = load(class_probabilities + i);
      store(MulAdd(probability, Sub(load(margins + i), load(origins + i)), load(means + i)),
            means + i);
      store(Add(load(weights + i), probability), weights + i);
    }
  }
  for (std::size_t i = 0; i < count; i += lanes) {
    const Vec weight = load(weights + i);
    store(IfThenElseZero(Gt(weight, Zero(tag)), Div(load(means + i), weight)), means + i);
  }
  for (std::size_t k = 0; k < product.output_count; ++k) {
    double* margins = get_margins(k);
    for (std::size_t i = 0; i < count; i += lanes)
      store(Sub(Sub(load(margins + i), load(origins + i)), load(means + i)), margins + i);
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes through `rows`.
void evaluate_tile(RowRange tile, double* margins, const double* intercepts, RowDerivatives& out) {
  const Data& data = out.data;
  TileRows rows{data.y.data() + tile.first,
                data.weights.empty() ? nullptr : data.weights.data() + tile.first, margins,
                intercepts, round_up(tile.size(), cache_line_doubles)};
  PaddedVector y;
  PaddedVector weights;
  if (rows.padded_count != tile.size()) {
    y = PaddedVector(data.y.subspan(tile.first, tile.size()));
    weights = PaddedVector(tile.size());
    for (std::size_t i = 0; i < tile.size(); ++i) weights[i] = get_weight(data, tile.first + i);
    rows.y = y.data();
    rows.weights = weights.data();
  }
  for (std::size_t i = 0; i < tile.size() && !data.offsets.empty(); ++i)
    margins[i] += data.offsets[tile.first + i];

  const EvaluationPoint& point = out.point;
  if (out.output_count > 1) {
    if (point.damping > 0) compute_margin_distances(rows, out);
    evaluate_softmax_rows(rows, out);
    if (point.damping > 0) add_softmax_damping(rows, out);
  } else {
    visit_loss(point.loss, [&](auto function) {
      evaluate_single_output(function, rows, out);
      if (point.damping > 0 || point.curvature == CurvatureKind::expected)
        replace_single_output_curvatures(function, rows, out);
    });
  }
  if (out.computes_pearson) add_pearson_statistic(rows.padded_count, out);
  for (std::size_t k = 0; k < out.output_count; ++k) {
    const std::size_t first = k * out.stride;
    if (point.curvature == CurvatureKind::outer_product) {
      for (std::size_t i = first; i < first + rows.padded_count; ++i)
        out.curvatures.data()[i] = out.derivatives.data()[i] * out.derivatives.data()[i];
    }
    out.curvature_sums[k] += sum_values(out.curvatures.data() + first, rows.padded_count);
  }
}

void multiply_by_curvatures(RowCurvatures curvatures, std::size_t row_count,
                            const CurvatureProduct& product) {
  const std::size_t padded_count = round_up(row_count, cache_line_doubles);
  const bool has_classes = product.output_count > 1;
  for (std::size_t i = 0; i < padded_count && has_classes; i += max_centered_row_count)
    center_margins(curvatures, {i, std::min(padded_count, i + max_centered_row_count)}, product);
  for (std::size_t k = 0; k < product.output_count; ++k) {
    const Vec intercept = broadcast(has_classes ? 0 : product.intercepts[k]);
    double* margins = product.margins + k * product.stride;
    double* factors = product.factors + k * product.stride;
    Vec sum = Zero(tag);
    for (std::size_t i = 0; i < padded_count; i += lanes) {
      const Vec curvature = load(curvatures.values + k * curvatures.stride + i);
      const Vec margin =
          IfThenElseZero(Gt(curvature, Zero(tag)), Add(load(margins + i), intercept));
      store(margin, margins + i);
      store(Mul(curvature, margin), factors + i);
      sum = MulAdd(curvature, margin, sum);
    }
    product.factor_sums[k] += sum_lanes(sum);
  }
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(evaluate_tile);
HWY_EXPORT(multiply_by_curvatures);

void CpuBackend::evaluate_loss(RowRange tile, double* margins, const double* intercepts,
                               RowDerivatives& rows) const {
  HWY_DYNAMIC_DISPATCH(evaluate_tile)(tile, margins, intercepts, rows);
}

void CpuBackend::apply_curvature(RowCurvatures curvatures, std::size_t row_count,
                                 const CurvatureProduct& product) const {
  HWY_DYNAMIC_DISPATCH(multiply_by_curvatures)(curvatures, row_count, product);
}

}  // namespace gradfit::backend
#endif
