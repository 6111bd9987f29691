#include "reduction/operations/loss_evaluation.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "core/compensated.hpp"
#include "reduction/batch.hpp"
#include "reduction/compensated_gradient.hpp"
#include "reduction/kernels/operand.hpp"
#include "reduction/pass_plan.hpp"
#include "reduction/top_rows.hpp"

namespace gradfit {

namespace {

/// Converts Σ w p[a] p[b] z zᵀ for each pair of classes to the softmax Hessian. An entry with a ≠ b
/// is negated. An entry with a = b is the sum over the other classes, which avoids cancellation.
void convert_to_softmax_hessian(double* triangle, std::size_t column_count,
                                std::size_t class_count) {
  const std::size_t size = column_count * class_count;
  for (std::size_t j = 0; j < column_count; ++j) {
    for (std::size_t l = j; l < column_count; ++l) {
      double* block = triangle + j * class_count * size + l * class_count;
      for (std::size_t a = 0; a < class_count; ++a) block[a * size + a] = 0;
      for (std::size_t a = 0; a < class_count; ++a) {
        for (std::size_t b = a + 1; b < class_count; ++b) {
          const double pair_sum = block[a * size + b];
          block[a * size + a] += pair_sum;
          block[b * size + b] += pair_sum;
          block[a * size + b] = -pair_sum;
          if (l > j) block[b * size + a] = -pair_sum;
        }
      }
    }
  }
}

/// The sums over a range of rows. `vectors` is not yet scaled, and uses the kernels' `Layout`.
struct ChunkSums {
  LossEvaluation::Result result;
  PaddedVector vectors;  ///< The gradient, first moments and diagonal, as far as requested.
  std::unique_ptr<GramAccumulator> gram;
  std::optional<TopRowSelector> top_rows;

  void merge_all(std::span<const ChunkSums> parts, ThreadPool& thread_pool) {
    add_in_slices(*this, parts, &ChunkSums::vectors, thread_pool);
    for (const ChunkSums& part : parts) {
      result.merge(part.result);
      if (gram) gram->merge(*part.gram);
      if (top_rows && part.top_rows) top_rows->merge(*part.top_rows);
    }
  }
};

/// Computes a `LossEvaluation` on one batch, and holds the inputs that all its chunks share.
class EvaluationPass {
 public:
  EvaluationPass(const LossEvaluation& spec, const Batch& batch, bool stores_curvatures)
      : spec_(spec),
        batch_(batch),
        backend_(batch.backend),
        scaling_(*spec.point.scaling),
        shift_(scaling_.get_shifts_or_empty()),
        layout_(batch.data.x, scaling_.output_count),
        theta_(batch, spec.point.theta, layout_, scaling_, true),
        step_(batch, spec.step, layout_, scaling_, false),
        first_moments_offset_(spec.gradient != GradientKind::none ? layout_.size() : 0),
        diagonal_offset_(first_moments_offset_ + layout_.size()),
        vectors_size_(spec.computes_diagonal ? diagonal_offset_ + layout_.size()
                                             : first_moments_offset_) {
    if (spec.computes_diagonal || is_sampled())
      scale_ = backend_.upload(PaddedVector(scaling_.scale));
    if (spec.top_rows) {
      PaddedVector metric(spec.top_rows->metric);
      for (std::size_t j = 0; j < metric.size(); ++j) metric[j] *= scaling_.scale[j];
      metric_ = backend_.upload(std::move(metric));
    }
    if (spec.hessian)
      gram_kernel_ =
          backend_.make_gram_kernel(batch.stored.data.x, batch.shape, spec.point, *spec.hessian);
    if (stores_curvatures)
      curvatures_ = backend_.allocate_row_values(round_up(batch.data.x.rows, cache_line_doubles) *
                                                 scaling_.output_count);
  }

  [[nodiscard]] LossEvaluation::Result run() const {
    const PassPlan plan(batch_,
                        {shift_, scaling_.output_count, spec_.point.allows_single_precision},
                        batch_.estimate_pass() * (spec_.computes_diagonal ? 2 : 1) +
                            (gram_kernel_ ? gram_kernel_->estimate_cycles() : 0),
                        vectors_size_ + (gram_kernel_ ? gram_kernel_->count_values_per_chunk() : 0),
                        gram_kernel_ == nullptr);
    ChunkSums sums = batch_.reduce_chunks(
        plan.get_chunks(), [&](RowRange rows) { return sum_chunk(rows, plan.make_kernels()); });
    const auto extract = [&](std::size_t offset, const double* scale) {
      std::vector<double> values(scaling_.get_parameter_count());
      layout_.to_parameters(&sums.vectors[offset], scale, values.data(), batch_.thread_pool);
      return values;
    };
    LossEvaluation::Result& result = sums.result;
    result.is_damped = spec_.point.damping > 0;
    if (spec_.caches_curvature) result.curvature_cache = {spec_.point.damping, curvatures_};
    if (spec_.gradient == GradientKind::plain) result.gradient = extract(0, scaling_.scale.data());
    if (spec_.gradient == GradientKind::compensated) {
      LossEvaluation::Result compensated = batch_.reduce_chunks([&](RowRange rows) {
        return compute_compensated_gradient(batch_.data, rows, spec_.point);
      });
      result.loss = compensated.loss;
      result.gradient = std::move(compensated.gradient);
      result.gradient_low = std::move(compensated.gradient_low);
    }
    if (spec_.computes_diagonal) {
      result.first_moments = extract(first_moments_offset_, scaling_.scale.data());
      result.diagonal = extract(diagonal_offset_, nullptr);
    }
    if (spec_.hessian) {
      result.hessian = sums.gram->finish(batch_.thread_pool);
      result.groups = sums.gram->finish_groups(batch_.thread_pool);
      const std::size_t selected_count = spec_.hessian->feature_indices.size();
      if (scaling_.output_count > 1 && !spec_.hessian->has_class_blocks_only &&
          spec_.point.curvature != CurvatureKind::outer_product)
        convert_to_softmax_hessian(
            result.hessian.data(),
            selected_count > 0 ? selected_count + 1 : scaling_.get_column_count(),
            scaling_.output_count);
    }
    if (spec_.top_rows && sums.top_rows)
      result.top_rows = sums.top_rows->finish(batch_.data.x, scaling_,
                                              spec_.top_rows->feature_indices, batch_.thread_pool);
    return std::move(result);
  }

 private:
  [[nodiscard]] bool is_sampled() const {
    return spec_.hessian && !spec_.hessian->sampling_rates.empty();
  }

  /// Evaluates the loss on `tile` into `rows`, and adds any gradient to the start of `vectors`.
  void add_gradient(TileKernels& kernels, RowRange tile, const BackendArray& margins,
                    RowDerivatives& rows, const BackendArray& vectors) const {
    const bool has_gradient = spec_.gradient != GradientKind::none;
    const bool reads_curvatures = spec_.hessian || spec_.top_rows || spec_.computes_diagonal ||
                                  !spec_.step.empty() || !curvatures_.empty();
    if (has_gradient && kernels.try_add_gradient({theta_.get_coefficients(), theta_.intercepts[0],
                                                  reads_curvatures, vectors.data()},
                                                 rows))
      return;
    theta_.write_margins(kernels, margins);
    backend_.evaluate_loss(tile, margins.data(), theta_.intercepts.data(), rows);
    if (has_gradient) kernels.add_rows(rows.derivatives.data(), vectors.data());
  }

  [[nodiscard]] ChunkSums sum_chunk(RowRange chunk, std::unique_ptr<TileKernels> kernels) const {
    RowDerivatives rows(backend_, batch_.stored.data, spec_.point, kernels->get_rows_per_tile());
    rows.computes_pearson = spec_.computes_pearson;
    const BackendArray row_values = backend_.allocate_row_values(rows.curvatures.size);
    BackendArray vectors = backend_.allocate_zeros(vectors_size_);
    ChunkSums sums;
    if (gram_kernel_) sums.gram = gram_kernel_->make_accumulator();
    if (spec_.top_rows) sums.top_rows.emplace(spec_.top_rows->row_count, rows.output_count);
    PaddedVector host_curvatures(sums.top_rows ? rows.curvatures.size : 0);
    PaddedVector host_norms(sums.top_rows ? rows.stride : 0);

    for_each_tile(*kernels, chunk, &batch_.thread_pool, [&](RowRange tile) {
      add_gradient(*kernels, tile, row_values, rows, vectors);
      if (spec_.computes_diagonal) {
        kernels->add_rows(rows.curvatures.data(), vectors.data() + first_moments_offset_);
        kernels->add_squares(rows.curvatures.data(), scale_.data(),
                             vectors.data() + diagonal_offset_);
      }
      if (!curvatures_.empty())
        backend_.copy_row_values(
            rows.get_row_curvatures().values, {tile.size(), rows.output_count, rows.stride},
            curvatures_.data() + tile.first, curvatures_.size / rows.output_count);
      if (sums.top_rows) {
        kernels->compute_squared_norms(metric_.data(), row_values.data());
        backend_.copy(row_values.data(), tile.size(), host_norms.data());
        backend_.copy(rows.curvatures.data(), rows.curvatures.size, host_curvatures.data());
        sums.top_rows->add_tile(tile, host_curvatures, host_norms);
      }
      if (is_sampled()) kernels->compute_squared_norms(scale_.data(), row_values.data());
      if (sums.gram) sums.gram->add_tile(tile, rows, row_values.data());
      if (spec_.step.empty()) return;
      step_.write_margins(*kernels, row_values);
      backend_.update_margin_change(tile, row_values.data(), step_.intercepts.data(), rows,
                                    sums.result.max_margin_change);
    });

    if (sums.gram) sums.gram->flush();
    if (!vectors.empty()) sums.vectors = backend_.download(std::move(vectors));
    if (spec_.gradient != GradientKind::none)
      layout_.set_intercepts(rows.derivative_sums, 1, sums.vectors.data());
    if (spec_.computes_diagonal) {
      const double intercept_scale = scaling_.scale.back();
      layout_.set_intercepts(rows.curvature_sums, 1, &sums.vectors[first_moments_offset_]);
      layout_.set_intercepts(rows.curvature_sums, intercept_scale * intercept_scale,
                             &sums.vectors[diagonal_offset_]);
    }
    sums.result.loss = rows.loss;
    sums.result.pearson = rows.pearson;
    sums.result.curvatures = std::move(rows.curvature_sums);

    return sums;
  }

  const LossEvaluation& spec_;
  const Batch& batch_;
  const Backend& backend_;
  const ColumnScaling& scaling_;
  std::span<const double> shift_;
  Layout layout_;
  Operand theta_;
  Operand step_;
  BackendArray scale_;
  BackendArray metric_;
  BackendArray curvatures_;
  std::unique_ptr<GramKernel> gram_kernel_;
  // The layout of `ChunkSums::vectors`.
  std::size_t first_moments_offset_;
  std::size_t diagonal_offset_;
  std::size_t vectors_size_;
};

}  // namespace

double LossEvaluation::Result::sum_curvatures() const {
  return std::reduce(curvatures.begin(), curvatures.end());
}

void LossEvaluation::Result::merge(const Result& other) {
  loss += other.loss;
  pearson += other.pearson;
  add_elementwise(curvatures, other.curvatures);
  if (other.gradient_low.empty()) add_elementwise(gradient, other.gradient);
  for (std::size_t i = 0; i < other.gradient_low.size(); ++i) {
    CompensatedSum sum{gradient[i], gradient_low[i] + other.gradient_low[i]};
    sum.add(other.gradient[i]);
    gradient[i] = sum.high;
    gradient_low[i] = sum.low;
  }
  add_elementwise(diagonal, other.diagonal);
  add_elementwise(first_moments, other.first_moments);
  add_elementwise(hessian, other.hessian);
  if (!groups.empty()) groups.merge(other.groups);
  for (std::size_t k = 0; k < top_rows.size(); ++k) top_rows[k].merge(other.top_rows[k]);
  max_margin_change = {
      std::max(max_margin_change.of_weighted_rows, other.max_margin_change.of_weighted_rows),
      std::max(max_margin_change.of_curved_rows, other.max_margin_change.of_curved_rows)};
}

LossEvaluation::Result LossEvaluation::compute(Batch& batch) const {
  return EvaluationPass(*this, batch, caches_curvature && !batch.index).run();
}

std::size_t LossEvaluation::estimate_result_size(std::size_t /*feature_count*/) const {
  const ColumnScaling& scaling = *point.scaling;
  std::size_t size = 2 * scaling.get_parameter_count();
  if (top_rows) size += top_rows->row_count * top_rows->row_count;
  if (!hessian) return size;
  if (!hessian->categories.empty()) {
    const std::size_t numeric_count =
        list_numeric_features(hessian->categories, scaling.get_feature_count()).size();
    return size + scaling.get_column_count() * GroupedSums::get_stride(numeric_count);
  }
  const std::size_t selected_count = hessian->feature_indices.size();
  const std::size_t column_count =
      selected_count > 0 ? selected_count + 1 : scaling.get_column_count();
  return size + column_count * column_count * scaling.output_count *
                    (hessian->has_class_blocks_only ? 1 : scaling.output_count);
}

BackendArray compute_row_curvatures(const EvaluationPoint& point, const Batch& batch) {
  const LossEvaluation spec{.point = point, .caches_curvature = true};
  return EvaluationPass(spec, batch, true).run().curvature_cache.value().values;
}

}  // namespace gradfit
