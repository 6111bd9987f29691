// Operations on per-row values. Under softmax one thread takes all classes of a row, so that
// adjacent threads read adjacent values.

#include <cmath>

#include "backend/cuda/launch.cuh"
#include "backend/cuda/row_loss.cuh"

namespace gradfit::cuda {
namespace {

/// One row, with the interface that `Softmax` requires. It keeps the odds in `probabilities`.
struct SoftmaxRow {
  [[nodiscard]] __device__ double get_original_margin(std::size_t k) const {
    return margins[k * stride] + intercepts[k];
  }
  [[nodiscard]] __device__ double get_margin(std::size_t k) const {
    return k < odds_count ? probabilities[k * stride] : get_original_margin(k);
  }
  __device__ void set_margin(std::size_t k, double odds) const {
    probabilities[k * stride] = odds;
    odds_count = k + 1;
  }
  __device__ void store_class(std::size_t k, double probability, double derivative,
                              double curvature) const {
    const double extra = damping > 0 ? damping * loss::Logistic::compute_damping_curvature(
                                                     max_margin - get_original_margin(k))
                                     : 0;
    probabilities[k * stride] = apply_weight(weight, probability + extra);
    derivatives[k * stride] = apply_weight(weight, derivative);
    curvatures[k * stride] = apply_weight(weight, curvature + extra);
  }

  const double* __restrict__ margins;
  const double* __restrict__ intercepts;
  double* __restrict__ probabilities;
  double* __restrict__ derivatives;
  double* __restrict__ curvatures;
  std::size_t stride;
  double weight;
  double damping;
  double max_margin = -HUGE_VAL;
  mutable std::size_t odds_count = 0;
};

std::vector<LossSums> evaluate_softmax(const RowValues& margins, const double* intercepts,
                                       const LossRows& rows) {
  const double loss_sum =
      reduce_segments<double>(
          margins.row_count, 1,
          [=] __device__(std::size_t i, std::size_t /*segment*/) {
            SoftmaxRow row{margins.values + i,         intercepts,          rows.probabilities + i,
                           rows.derivatives + i,       rows.curvatures + i, margins.stride,
                           get_scaled_weight(rows, i), rows.damping};
            for (std::size_t k = 0; k < margins.output_count && rows.damping > 0; ++k)
              row.max_margin = Max()(row.max_margin, row.get_original_margin(k));
            return apply_weight(row.weight, loss::Softmax::compute_derivatives(
                                                rows.targets[i], margins.output_count, row));
          })
          .front();
  std::vector<LossSums> sums = reduce_segments<LossSums>(
      margins.row_count, margins.output_count, [=] __device__(std::size_t i, std::size_t k) {
        const std::size_t index = k * margins.stride + i;
        // Only the target class has a negative derivative.
        const LossSums terms = make_terms(rows, rows.derivatives[index], rows.curvatures[index],
                                          rows.derivatives[index] < 0);
        if (rows.curvature_kind == CurvatureKind::outer_product)
          rows.curvatures[index] = terms.curvature;
        return terms;
      });
  sums.front().loss = loss_sum;
  return sums;
}

/// The margin of a row's most probable class, and the probability-weighted mean relative to it.
/// Subtracting them in this order avoids cancellation.
struct MarginCenter {
  double origin = 0;
  double mean = 0;
};

void find_margin_centers(const RowValues& margins, const double* intercepts,
                         const double* probabilities, std::size_t stride, MarginCenter* centers) {
  for_each_index(margins.row_count, [=] __device__(std::size_t i) {
    std::size_t likeliest = 0;
    double max_probability = 0;
    double weight = 0;
    for (std::size_t k = 0; k < margins.output_count; ++k) {
      const double probability = probabilities[k * stride + i];
      if (probability > max_probability) likeliest = k;
      max_probability = Max()(max_probability, probability);
      weight += probability;
    }
    const double origin = margins.values[likeliest * margins.stride + i] + intercepts[likeliest];
    double sum = 0;
    for (std::size_t k = 0; k < margins.output_count; ++k)
      sum += apply_weight(probabilities[k * stride + i],
                          margins.values[k * margins.stride + i] + intercepts[k] - origin);
    centers[i] = {origin, sum / weight};
  });
}

}  // namespace

void copy_row_values(const RowValues& source, double* destination, std::size_t stride) {
  for_each_index(source.row_count * source.output_count, [=] __device__(std::size_t index) {
    const std::size_t k = index / source.row_count;
    const std::size_t i = index - k * source.row_count;
    destination[k * stride + i] = source.values[k * source.stride + i];
  });
}

std::vector<LossSums> evaluate_loss(const RowValues& margins, const double* intercepts,
                                    const LossRows& rows) {
  if (margins.output_count > 1) return evaluate_softmax(margins, intercepts, rows);
  return reduce_segments<LossSums>(margins.row_count, 1,
                                   [=] __device__(std::size_t i, std::size_t /*segment*/) {
                                     return evaluate_row(rows, i, margins.values[i] + *intercepts);
                                   });
}

std::vector<double> apply_curvature(const RowValues& margins, const double* intercepts,
                                    const double* curvatures, std::size_t curvature_stride,
                                    double* factors) {
  const auto center_array =
      allocate_array<MarginCenter>(margins.output_count > 1 ? margins.row_count : 0);
  MarginCenter* centers = center_array.get();
  if (centers != nullptr)
    find_margin_centers(margins, intercepts, curvatures, curvature_stride, centers);
  return reduce_segments<double>(
      margins.row_count, margins.output_count, [=] __device__(std::size_t i, std::size_t k) {
        const auto [origin, mean] = centers != nullptr ? centers[i] : MarginCenter();
        const double curvature = curvatures[k * curvature_stride + i];
        double& margin = margins.values[k * margins.stride + i];
        margin = curvature > 0 ? margin + intercepts[k] - origin - mean : 0;
        return factors[k * margins.stride + i] = curvature * margin;
      });
}

std::vector<double> compute_dot_products(const RowValues& left, const double* right) {
  return reduce_segments<double>(
      left.row_count, left.output_count, [=] __device__(std::size_t i, std::size_t k) {
        return left.values[k * left.stride + i] * right[k * left.stride + i];
      });
}

double find_max_margin_change(const RowValues& margins, const double* intercepts,
                              const double* tests, bool is_per_output) {
  return reduce_segments<double, Max>(
             margins.row_count, 1,
             [=] __device__(std::size_t i, std::size_t /*segment*/) {
               double low =
                   margins.output_count > 1 ? HUGE_VAL : 0;  // A single margin is compared with 0.
               double high = -low;
               for (std::size_t k = 0; k < margins.output_count; ++k) {
                 if (tests != nullptr && !(tests[is_per_output ? k * margins.stride + i : i] > 0))
                   continue;
                 const double change = margins.values[k * margins.stride + i] + intercepts[k];
                 low = std::min(low, change);
                 high = std::max(high, change);
               }
               return high - low;
             })
      .front();
}

}  // namespace gradfit::cuda
