#include <algorithm>
#include <cmath>
#include <optional>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/gram.hpp"
#include "backend/cpu/grouped_gram.hpp"
#include "backend/cpu/narrow_gram.hpp"
#include "reduction/kernels/hessian_sampling.hpp"

namespace gradfit::backend {
namespace {

/// Chooses how the chunks of a pass accumulate a Hessian.
class HessianPlan final : public GramKernel {
 public:
  HessianPlan(const Matrix& x, const Shape& shape, const EvaluationPoint& point,
              const HessianSpec& spec)
      : point(point),
        spec(spec),
        source{x, point.scaling, nullptr,
               spec.has_class_blocks_only ? shape.with_one_output() : shape,
               spec.allows_single_precision} {
    if (spec.feature_indices.empty()) return;
    source.column_map = &column_map_.emplace(x, spec.feature_indices);
    source.scaling = &(selected_scaling_ = point.scaling->select_features(spec.feature_indices));
    source.shape.feature_count = spec.feature_indices.size();
    source.shape.entries_per_row = column_map_->estimate_entries_per_row(x);
  }

  /// Whether each chunk multiplies its rows while they are in cache. A large Hessian is too
  /// expensive to store per chunk, so the chunks only record row indices, which are multiplied
  /// after the pass.
  [[nodiscard]] bool is_per_chunk() const {
    constexpr std::size_t max_parameter_count = 300;  // The sums and the rows then fit in L2.
    return !spec.has_class_blocks_only && source.shape.get_parameter_count() <= max_parameter_count;
  }

  /// Whether the Hessian is accumulated with `NarrowGram`.
  [[nodiscard]] bool is_narrow() const {
    return !column_map_ && spec.sampling_rates.empty() && point.scaling->output_count == 1 &&
           cpu_costs.has_narrow_gram(source.shape);
  }

  /// Returns the cycles to multiply the rows of the Hessian, or of one class block.
  [[nodiscard]] double estimate_block_cycles() const {
    return spec.sampled_fraction * static_cast<double>(source.shape.row_count) *
           cpu_costs.estimate_gram_row(source.shape, spec.allows_single_precision);
  }

  [[nodiscard]] double estimate_cycles() const override {
    return is_per_chunk() ? estimate_block_cycles() : 0;
  }

  [[nodiscard]] std::size_t count_values_per_chunk() const override {
    const std::size_t size = source.shape.get_parameter_count();
    if (is_narrow()) return size * NarrowGram::max_column_count * cache_line_doubles;
    return is_per_chunk() ? size * size : 0;
  }

  [[nodiscard]] std::unique_ptr<GramAccumulator> make_accumulator() const override;

  const EvaluationPoint& point;
  const HessianSpec& spec;
  GramSource source;

 private:
  std::optional<ColumnMap> column_map_;
  ColumnScaling selected_scaling_;
};

class HessianAccumulator final : public GramAccumulator {
 public:
  explicit HessianAccumulator(const HessianPlan& plan)
      : plan_(&plan),
        weighted_rows_(plan.spec.has_class_blocks_only ? plan.point.scaling->output_count : 1) {
    if (plan.is_narrow()) {
      narrow_gram_.emplace(plan.source.x, *plan.source.scaling);
    } else if (plan.is_per_chunk()) {
      gram_ = Gram::create(plan.source);
    }
  }

  void add_tile(RowRange tile, const RowDerivatives& rows, const double* squared_norms) override;
  void flush() override;
  void merge(const GramAccumulator& later_chunk) override;
  AlignedVector<double> finish(ThreadPool& thread_pool) override;

 private:
  /// Samples the rows of `tile` for the Hessian of one output, or for its class block.
  void add_output_rows(RowRange tile, const double* curvatures, const double* squared_norms,
                       std::size_t output);

  const HessianPlan* plan_;
  /// One per class block, or one for the full Hessian.
  std::vector<WeightedRowIndices> weighted_rows_;
  std::unique_ptr<Gram> gram_;
  std::optional<NarrowGram> narrow_gram_;
};

std::unique_ptr<GramAccumulator> HessianPlan::make_accumulator() const {
  return std::make_unique<HessianAccumulator>(*this);
}

void HessianAccumulator::add_output_rows(RowRange tile, const double* curvatures,
                                         const double* squared_norms, std::size_t output) {
  const std::vector<double>& rates = plan_->spec.sampling_rates;
  const double rate = rates.empty() ? 0 : rates[output];
  const double squared_intercept = std::pow(plan_->point.scaling->scale.back(), 2);
  WeightedRowIndices& selected = weighted_rows_[output];
  for (std::size_t i = 0; i < tile.size(); ++i) {
    const double curvature = curvatures[i];
    if (!(curvature > 0)) continue;
    const double sample_weight =
        rates.empty()
            ? 1
            : draw_sample_weight(tile.first + i,
                                 rate * curvature * (squared_norms[i] + squared_intercept));
    if (sample_weight == 0) continue;
    selected.rows.push_back(tile.first + i);
    selected.factors.push_back(std::sqrt(sample_weight * curvature));
    if (selected.rows.size() == Gram::rows_per_block) flush();
  }
}

void HessianAccumulator::add_tile(RowRange tile, const RowDerivatives& rows,
                                  const double* squared_norms) {
  if (narrow_gram_) return narrow_gram_->add_tile(tile, rows.curvatures.data());
  if (rows.output_count == weighted_rows_.size()) {
    for (std::size_t k = 0; k < rows.output_count; ++k)
      add_output_rows(tile, rows.curvatures.data() + k * rows.stride, squared_norms, k);
    return;
  }
  const std::vector<double>& rates = plan_->spec.sampling_rates;
  const double squared_intercept =
      plan_->point.scaling->scale.back() * plan_->point.scaling->scale.back();
  for (std::size_t i = 0; i < tile.size(); ++i) {
    const std::size_t row = tile.first + i;
    const auto compute_probability = [&](std::size_t k) {
      const double curvature = rows.curvatures.data()[k * rows.stride + i];
      if (!(curvature > 0)) return 0.0;
      return rates.empty() ? 1 : rates[k] * curvature * (squared_norms[i] + squared_intercept);
    };
    if (plan_->point.curvature == CurvatureKind::outer_product) {
      weighted_rows_[0].rows.push_back(row);
      for (std::size_t k = 0; k < rows.output_count; ++k)
        weighted_rows_[0].factors.push_back(rows.derivatives.data()[k * rows.stride + i]);
    } else {
      double total_probability = 0;
      double weight = 0;
      for (std::size_t k = 0; k < rows.output_count; ++k) {
        total_probability += compute_probability(k);
        weight += rows.probabilities.data()[k * rows.stride + i];
      }
      const double sample_weight = draw_sample_weight(row, total_probability);
      if (sample_weight == 0) continue;
      weighted_rows_[0].rows.push_back(row);
      const double factor = std::sqrt(sample_weight) / std::sqrt(weight);
      for (std::size_t k = 0; k < rows.output_count; ++k)
        weighted_rows_[0].factors.push_back(factor *
                                            rows.probabilities.data()[k * rows.stride + i]);
    }
    if (weighted_rows_[0].rows.size() == Gram::rows_per_block) flush();
  }
}

void HessianAccumulator::flush() {
  if (!gram_) return;
  gram_->add_rows(weighted_rows_[0], nullptr);
  weighted_rows_[0].rows.clear();
  weighted_rows_[0].factors.clear();
}

void HessianAccumulator::merge(const GramAccumulator& later_chunk) {
  const auto& other = static_cast<const HessianAccumulator&>(later_chunk);
  if (narrow_gram_) return narrow_gram_->merge(other.narrow_gram_.value());
  if (gram_) return gram_->merge(*other.gram_);
  for (std::size_t k = 0; k < weighted_rows_.size(); ++k) {
    const WeightedRowIndices& other_rows = other.weighted_rows_[k];
    weighted_rows_[k].rows.insert(weighted_rows_[k].rows.end(), other_rows.rows.begin(),
                                  other_rows.rows.end());
    weighted_rows_[k].factors.insert(weighted_rows_[k].factors.end(), other_rows.factors.begin(),
                                     other_rows.factors.end());
  }
}

AlignedVector<double> HessianAccumulator::finish(ThreadPool& thread_pool) {
  const Shape& shape = plan_->source.shape;
  const std::size_t entries_per_block = shape.get_parameter_count() * shape.get_parameter_count();
  AlignedVector<double> result(weighted_rows_.size() * entries_per_block);
  const auto compute_block = [&](std::size_t k, ThreadPool* block_thread_pool) {
    const std::unique_ptr<Gram> gram = Gram::create(plan_->source);
    gram->add_rows(weighted_rows_[k], block_thread_pool);
    gram->write_upper_triangle(&result[k * entries_per_block]);
  };
  // A more expensive block is divided among the threads, which also check for interrupts.
  constexpr double max_serial_cycles = 1e8;

  if (narrow_gram_) {
    narrow_gram_->write_upper_triangle(result.data());
  } else if (gram_) {
    gram_->write_upper_triangle(result.data());
  } else if (weighted_rows_.size() > 1 && plan_->estimate_block_cycles() < max_serial_cycles) {
    thread_pool.for_each(weighted_rows_.size(), [&](std::size_t k) { compute_block(k, nullptr); });
  } else {
    for (std::size_t k = 0; k < weighted_rows_.size(); ++k) compute_block(k, &thread_pool);
  }
  return result;
}

}  // namespace

std::unique_ptr<GramKernel> CpuBackend::make_gram_kernel(const Matrix& x, const Shape& shape,
                                                         const EvaluationPoint& point,
                                                         const HessianSpec& spec) const {
  if (!spec.categories.empty()) return make_grouped_gram_kernel(*this, x, shape, point, spec);
  return std::make_unique<HessianPlan>(x, shape, point, spec);
}

}  // namespace gradfit::backend
