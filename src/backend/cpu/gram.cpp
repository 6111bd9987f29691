#include "backend/cpu/gram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "backend/cpu/cpu_cost_model.hpp"
#include "linalg/panels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/gram.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"
#include "linalg/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {

/// Stores `factor` × z as row `row` of `panels`, for `values` that hold every feature.
template <class Real>
HWY_INLINE void scale_and_pack_row(const double* values, const ColumnScaling& scaling,
                                   double factor, linalg::Panels<Real>& panels, std::size_t row) {
  constexpr std::size_t panel_width = linalg::Panels<Real>::panel_width;
  const std::size_t feature_count = scaling.get_feature_count();
  const double* shift = scaling.shift.data();
  const double* scale = scaling.scale.data();
  Real* out = panels.data() + panels.get_offset(row, 0);
  const std::size_t step = panels.get_offset(0, panel_width);
  const auto pack_vector = [&](std::size_t j, Real* destination) HWY_ATTR {
    const Vec z = Mul(Sub(load(values + j), load(shift + j)), load(scale + j));
    linalg::HWY_NAMESPACE::store_packed(Mul(z, broadcast(factor)), destination);
  };
  std::size_t j = 0;
  for (; j + panel_width <= feature_count; j += panel_width, out += step) {
    for (std::size_t lane = 0; lane < panel_width; lane += lanes) pack_vector(j + lane, out + lane);
  }
  for (; j + lanes <= feature_count; j += lanes, out += lanes) pack_vector(j, out);
  const auto pack_value = [&](double z) {
    const bool is_negligible =
        std::is_same_v<Real, float> && std::abs(z * factor) <= linalg::min_packed_float;
    *out++ = is_negligible ? 0 : static_cast<Real>(z * factor);
  };
  for (; j < feature_count; ++j) pack_value((values[j] - shift[j]) * scale[j]);
  pack_value(scale[feature_count]);
}

// This version of Highway cannot export a template.
void pack_full_float_row(const double* values, const ColumnScaling& scaling, double factor,
                         linalg::Panels<float>& panels, std::size_t row) {
  scale_and_pack_row(values, scaling, factor, panels, row);
}
void pack_full_double_row(const double* values, const ColumnScaling& scaling, double factor,
                          linalg::Panels<double>& panels, std::size_t row) {
  scale_and_pack_row(values, scaling, factor, panels, row);
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(pack_full_float_row);
HWY_EXPORT(pack_full_double_row);

namespace {

/// Calls `emit` with the index and value of each entry of u, in ascending order.
template <class Emit>
void expand_row(Row row, const ColumnScaling& scaling, std::span<const double> factors,
                const Emit& emit) {
  const auto emit_column = [&](std::size_t j, double z) {
    for (std::size_t k = 0; k < factors.size(); ++k) emit(j * factors.size() + k, z * factors[k]);
  };
  for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
    const std::size_t j = row.get_column(entry);
    emit_column(j, (row.values[entry] - scaling.shift[j]) * scaling.scale[j]);
  }
  emit_column(scaling.get_feature_count(), scaling.scale.back());
}

/// The sums that the packed and sparse implementations have in common.
template <class Real>
class StoredGram : public Gram {
 public:
  explicit StoredGram(const GramSource& source)
      : source_(source),
        size_(source.shape.get_parameter_count()),
        stride_(round_up(size_, linalg::Panels<Real>::panel_width)),
        sums_(stride_ * stride_) {}

  void merge(const Gram& other) override {
    const auto& other_sums = static_cast<const StoredGram&>(other).sums_;
    for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] += other_sums[i];
  }

  void write_upper_triangle(double* triangle) const override {
    for (std::size_t i = 0; i < size_; ++i)
      std::copy_n(&sums_[i * stride_ + i], size_ - i, triangle + i * size_ + i);
  }

 protected:
  /// Calls `visit(i, row, factors)` for each index i of `weighted_rows` in `range`.
  template <class Visitor>
  void for_each_row(const WeightedRowIndices& weighted_rows, RowRange range,
                    const Visitor& visit) const {
    constexpr std::size_t prefetch_distance = 4;  // In rows; hides the memory latency.
    const std::size_t output_count = source_.shape.output_count;
    RowReader reader(source_.x, source_.column_map);
    for (std::size_t i = range.first; i < range.last; ++i) {
      if (i + prefetch_distance < range.last &&
          weighted_rows.rows[i + prefetch_distance] > weighted_rows.rows[i] + prefetch_distance)
        reader.prefetch(weighted_rows.rows[i + prefetch_distance]);
      visit(i, reader[weighted_rows.rows[i]],
            std::span(weighted_rows.factors).subspan(i * output_count, output_count));
    }
  }

  GramSource source_;
  std::size_t size_;
  std::size_t stride_;
  AlignedVector<Real> sums_;
};

/// Multiplies packed dense rows, including their zeros.
template <class Real>
class PackedGram final : public StoredGram<Real> {
 public:
  using StoredGram<Real>::StoredGram;

  void add_rows(const WeightedRowIndices& weighted_rows, ThreadPool* thread_pool) override {
    // A large matrix is reloaded from memory for each batch, and threads synchronize twice per
    // batch, so it uses larger batches.
    const std::size_t batch_size =
        this->size_ > 2 * Gram::rows_per_block ? 3 * Gram::rows_per_block : Gram::rows_per_block;
    constexpr std::size_t rows_per_job = 32;
    if (!panels_) panels_.emplace(this->size_, batch_size);
    for (std::size_t first = 0; first < weighted_rows.rows.size(); first += batch_size) {
      const std::size_t row_count = std::min(batch_size, weighted_rows.rows.size() - first);
      if (thread_pool == nullptr) {
        pack_rows(weighted_rows, {first, first + row_count}, first);
      } else {
        thread_pool->for_each((row_count + rows_per_job - 1) / rows_per_job, [&](std::size_t job) {
          const std::size_t start = job * rows_per_job;
          pack_rows(weighted_rows,
                    {first + start, first + std::min(row_count, start + rows_per_job)}, first);
        });
      }
      linalg::add_products(panels_.value(), row_count, {this->sums_.data(), this->stride_},
                           thread_pool, predict_next_rows(weighted_rows));
    }
  }

 private:
  /// Returns the memory to prefetch: if `weighted_rows` span few dense rows, the next span of equal
  /// length.
  [[nodiscard]] linalg::PrefetchRange predict_next_rows(
      const WeightedRowIndices& weighted_rows) const {
    const Matrix& x = this->source_.x;
    const std::size_t first = weighted_rows.rows.back() + 1;
    const std::size_t row_count = std::min(x.rows - first, first - weighted_rows.rows.front());
    const auto get_address_range = [&](const auto& storage) -> linalg::PrefetchRange {
      if constexpr (requires { storage.row_stride; }) {
        if (storage.column_stride == 1 && storage.row_stride > 0 && row_count > 0 &&
            row_count <= 2 * Gram::rows_per_block) {
          const auto* start = storage.values + first * storage.row_stride;
          const auto* end = start + (row_count - 1) * storage.row_stride;
          return {reinterpret_cast<const char*>(start), reinterpret_cast<const char*>(end)};
        }
      }
      return {};
    };
    return std::visit(get_address_range, x.storage);
  }

  /// Packs the rows in `range` into `panels_`, where index `first` becomes panel row 0.
  void pack_rows(const WeightedRowIndices& weighted_rows, RowRange range, std::size_t first) {
    const ColumnScaling& scaling = *this->source_.scaling;
    PaddedVector u(this->stride_);
    const auto pack_row = [&](std::size_t i, Row row, std::span<const double> factors) {
      const bool is_full = row.values.size() == scaling.get_feature_count();
      if (!is_full) u.set_zero();
      if (factors.size() > 1) {
        expand_row(row, scaling, factors,
                   [&](std::size_t index, double value) { u[index] = value; });
        return panels_->pack_row(i - first, u.data());
      }
      // A column with an implicit zero has no shift, so a sparse row can be scaled as a dense one.
      double* const scattered = u.data();
      for (std::size_t entry = 0; entry < row.values.size() && !is_full; ++entry)
        scattered[row.columns[entry]] = row.values[entry];
      const double* values = is_full ? row.values.data() : scattered;
      if constexpr (std::is_same_v<Real, float>) {
        HWY_DYNAMIC_DISPATCH(pack_full_float_row)(values, scaling, factors[0], *panels_, i - first);
      } else {
        HWY_DYNAMIC_DISPATCH(pack_full_double_row)(values, scaling, factors[0], *panels_,
                                                   i - first);
      }
    };
    this->for_each_row(weighted_rows, range, pack_row);
  }

  std::optional<linalg::Panels<Real>> panels_;
};

/// Multiplies only the pairs of stored entries.
class SparseGram final : public StoredGram<double> {
 public:
  using StoredGram::StoredGram;

  void add_rows(const WeightedRowIndices& weighted_rows, ThreadPool* thread_pool) override {
    if (thread_pool == nullptr) return add_partition(weighted_rows, 0, 1, nullptr);
    const std::size_t partition_count = std::bit_floor(thread_pool->get_thread_count());
    thread_pool->for_each(partition_count, [&](std::size_t partition) {
      add_partition(weighted_rows, partition, partition_count, thread_pool);
    });
  }

 private:
  /// Updates the matrix rows whose index is `partition` modulo `partition_count`, a power of two.
  /// Each entry receives its terms in the same order for any `partition_count`.
  void add_partition(const WeightedRowIndices& weighted_rows, std::size_t partition,
                     std::size_t partition_count, ThreadPool* thread_pool) {
    std::vector<std::uint32_t> indices;
    std::vector<double> values;
    const auto add_row = [&](std::size_t i, Row row, std::span<const double> factors) {
      if (thread_pool != nullptr && i % rows_per_block == 0) thread_pool->check_interrupt();
      indices.clear();
      values.clear();
      expand_row(row, *source_.scaling, factors, [&](std::size_t index, double value) {
        indices.push_back(index);
        values.push_back(value);
      });
      for (std::size_t k = 0; k < indices.size(); ++k) {
        if ((indices[k] & (partition_count - 1)) != partition) continue;
        double* sums = &sums_[indices[k] * stride_];
        const double factor = values[k];
        for (std::size_t l = k; l < indices.size(); ++l) sums[indices[l]] += factor * values[l];
      }
    };
    for_each_row(weighted_rows, {0, weighted_rows.rows.size()}, add_row);
  }
};

}  // namespace

std::unique_ptr<Gram> Gram::create(const GramSource& source) {
  if (source.shape.is_sparse &&
      CpuCostModel::estimate_sparse_gram_row(source.shape) <
          CpuCostModel::estimate_packed_gram_row(source.shape, source.single_precision)) {
    return std::make_unique<SparseGram>(source);
  }
  if (source.single_precision) return std::make_unique<PackedGram<float>>(source);
  return std::make_unique<PackedGram<double>>(source);
}

}  // namespace gradfit::backend
#endif
