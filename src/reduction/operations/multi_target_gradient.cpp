#include "reduction/operations/multi_target_gradient.hpp"

#include <algorithm>

#include "core/memory.hpp"
#include "reduction/batch.hpp"
#include "reduction/kernels/layout.hpp"
#include "reduction/pass_plan.hpp"

namespace gradfit {

namespace {

/// One read of the rows, for `target_count` targets from `first_target` on.
class TargetGroupPass {
 public:
  TargetGroupPass(const MultiTargetGradient& spec, const Batch& batch, std::size_t first_target,
                  std::size_t target_count)
      : spec_(spec),
        batch_(batch),
        scaling_(*spec.scaling),
        first_target_(first_target),
        target_count_(target_count),
        layout_(batch.data.x, target_count),
        products_size_(spec.residuals.empty() ? layout_.size() : 0),
        intercepts_(target_count) {
    if (spec.theta.empty()) return;
    PaddedVector coefficients(layout_.size());
    for (std::size_t k = 0; k < target_count; ++k) {
      const double* theta = &spec.theta[(first_target + k) * scaling_.get_column_count()];
      for (std::size_t j = 0; j < scaling_.get_column_count(); ++j)
        coefficients[layout_.get_index(j, k)] = theta[j] * scaling_.scale[j];
      intercepts_[k] = coefficients[layout_.get_intercept_index(k)];
    }
    coefficients_ = batch.backend.upload(std::move(coefficients));
  }

  /// Appends the sums of these targets to `result`.
  void run(MultiTargetGradient::Result& result) const {
    Shape shape = batch_.shape;
    shape.output_count = target_count_;
    const PassPlan plan(batch_, {scaling_.get_shifts_or_empty(), target_count_},
                        batch_.backend.get_cost_model().estimate_pass(shape), products_size_);
    const GroupSums sums = batch_.reduce_chunks(
        plan.get_chunks(), [&](RowRange rows) { return sum_chunk(rows, plan.make_kernels()); });
    for (std::size_t k = 0; k < target_count_; ++k) {
      result.losses.push_back(sums.losses[k]);
      for (std::size_t j = 0; j < scaling_.get_column_count() && products_size_ > 0; ++j)
        result.residual_products.push_back(sums.products[layout_.get_index(j, k)] *
                                           scaling_.scale[j]);
    }
  }

 private:
  struct GroupSums {
    PaddedVector losses;
    PaddedVector products;  ///< Not yet scaled, and in the kernels' `Layout`.

    void merge_all(std::span<const GroupSums> parts, ThreadPool& thread_pool) {
      add_in_slices(*this, parts, &GroupSums::products, thread_pool);
      for (const GroupSums& part : parts) add_elementwise(losses, part.losses);
    }
  };

  /// A few of each row's many targets are too far apart for the hardware prefetcher.
  void prefetch_targets(RowRange tile) const {
    constexpr std::size_t min_row_distance = 16;  // Their products outlast a read from memory.
    const DenseStorage<double>& y = spec_.targets;
    for (std::size_t i = tile.first; i < tile.last && y.column_stride == 1; ++i) {
      const auto row = static_cast<std::ptrdiff_t>(i + std::max(min_row_distance, tile.size()));
      for (std::size_t k = 0; k < target_count_ + cache_line_doubles; k += cache_line_doubles)
        prefetch(y.values, (row * y.row_stride + static_cast<std::ptrdiff_t>(first_target_ + k)) *
                               std::ptrdiff_t{sizeof(double)});
    }
  }

  [[nodiscard]] GroupSums sum_chunk(RowRange rows, std::unique_ptr<TileKernels> kernels) const {
    const Backend& backend = batch_.backend;
    const Data& data = batch_.data;
    const DenseStorage<double>& y = spec_.targets;
    const std::size_t stride = kernels->get_rows_per_tile();
    const BackendArray row_values = backend.allocate_zeros(target_count_ * stride);
    BackendArray products = backend.allocate_zeros(products_size_);
    PaddedVector margins(row_values.size);
    PaddedVector factors(row_values.size);
    PaddedVector weights(stride);
    PaddedVector losses(target_count_);
    std::vector<double> factor_sums(target_count_);

    for_each_tile(*kernels, rows, &batch_.thread_pool, [&](RowRange tile) {
      if (!coefficients_.empty()) {
        kernels->compute_dot_products(coefficients_.data(), row_values.data());
        backend.copy(row_values.data(), row_values.size, margins.data());
      }
      if (tile.size() < stride) factors.set_zero();
      for (std::size_t i = 0; i < tile.size(); ++i)
        weights[i] = get_weight(data, tile.first + i) * scaling_.weight_scale;
      prefetch_targets(tile);
      for (std::size_t k = 0; k < target_count_; ++k) {
        const std::size_t target = first_target_ + k;
        const double* column = y.values + static_cast<std::ptrdiff_t>(target) * y.column_stride;
        const double shift = spec_.shifts[target];
        const double intercept = intercepts_[k];
        double* residuals = products.empty() ? &spec_.residuals[target * data.x.rows] : nullptr;
        double loss = 0;
        double factor_sum = 0;
        for (std::size_t i = 0; i < tile.size(); ++i) {
          const double actual = column[static_cast<std::ptrdiff_t>(tile.first + i) * y.row_stride];
          // A row of weight 0 must not count even if its margin overflows.
          const double residual =
              weights[i] > 0 ? (actual - shift) - (margins[k * stride + i] + intercept) : 0;
          const double factor = factors[k * stride + i] = weights[i] * residual;
          factor_sum += factor;
          loss += factor * residual;
          if (residuals != nullptr) residuals[tile.first + i] = residual;
        }
        losses[k] += loss;
        factor_sums[k] += factor_sum;
      }
      if (products.empty()) return;
      backend.copy(factors.data(), row_values.size, row_values.data());
      kernels->add_rows(row_values.data(), products.data());
    });
    if (products.empty()) return {std::move(losses), PaddedVector()};
    GroupSums sums{std::move(losses), backend.download(std::move(products))};
    layout_.set_intercepts(factor_sums, 1, sums.products.data());
    return sums;
  }

  const MultiTargetGradient& spec_;
  const Batch& batch_;
  const ColumnScaling& scaling_;
  std::size_t first_target_;
  std::size_t target_count_;
  Layout layout_;
  std::size_t products_size_;
  BackendArray coefficients_;  ///< Empty for zeros.
  std::vector<double> intercepts_;
};

}  // namespace

void MultiTargetGradient::Result::merge(const Result& other) {
  add_elementwise(losses, other.losses);
  add_elementwise(residual_products, other.residual_products);
}

MultiTargetGradient::Result MultiTargetGradient::compute(Batch& batch) const {
  // With more, the coefficients and sums of wide rows would not fit in cache.
  constexpr std::size_t targets_per_read = 16;
  const std::size_t count = shifts.size();
  Result result;
  if (residuals.empty())
    reserve_large(result.residual_products, count * scaling->get_column_count());
  for (std::size_t first = 0; first < count; first += targets_per_read)
    TargetGroupPass(*this, batch, first, std::min(targets_per_read, count - first)).run(result);
  return result;
}

}  // namespace gradfit
