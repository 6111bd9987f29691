#include <algorithm>
#include <stdexcept>

#include "backend/cuda/views.hpp"

namespace gradfit::cuda {
namespace {

/// Packs the weighted rows that a Hessian selects, and multiplies them with cuBLAS.
class CudaGramAccumulator final : public GramAccumulator {
 public:
  CudaGramAccumulator(const Matrix& x, const EvaluationPoint& point, const HessianSpec& spec)
      : x_(x),
        scaling_(spec.feature_indices.empty()
                     ? *point.scaling
                     : point.scaling->select_features(spec.feature_indices)),
        block_count_(spec.has_class_blocks_only ? scaling_.output_count : 1),
        size_(scaling_.get_parameter_count() / block_count_),
        columns_(upload_array(spec.feature_indices)),
        shift_(upload_array<double>(scaling_.shift)),
        scale_(upload_array<double>(scaling_.scale)),
        rates_(upload_array<double>(spec.sampling_rates)),
        sums_(allocate_array(block_count_ * size_ * size_)) {
    check_status(cudaMemset(sums_.get(), 0, block_count_ * size_ * size_ * sizeof(double)));
  }

  void add_tile(RowRange tile, const RowDerivatives& rows, const double* squared_norms) override {
    const std::size_t factor_count = rows.output_count / block_count_;
    const bool is_outer_product =
        factor_count > 1 && rows.point.curvature == CurvatureKind::outer_product;
    const BackendArray& factors = is_outer_product   ? rows.derivatives
                                  : factor_count > 1 ? rows.probabilities
                                                     : rows.curvatures;
    for (std::size_t k = 0; k < block_count_; ++k) {
      const SelectedRows selected = select_hessian_rows(
          {{rows.curvatures.data() + k * rows.stride, tile.size(), factor_count, rows.stride},
           factors.data() + k * rows.stride,
           is_outer_product,
           rates_ ? rates_.get() + k : nullptr,
           squared_norms,
           scaling_.scale.back() * scaling_.scale.back(),
           tile.first});
      add_selected_rows(tile, selected, factor_count, sums_.get() + k * size_ * size_);
    }
  }
  void flush() override {}
  void merge(const GramAccumulator& /*other*/) override {
    throw std::logic_error("a pass on the GPU has one chunk");
  }

  AlignedVector<double> finish(ThreadPool& /*thread_pool*/) override {
    AlignedVector<double> result(block_count_ * size_ * size_);
    copy_values(sums_.get(), result.size(), result.data());
    for (std::size_t row = 0; row < block_count_ * size_; ++row)
      std::fill_n(&result[row * size_], row % size_, 0.0);
    return result;
  }

 private:
  void add_selected_rows(RowRange tile, const SelectedRows& rows, std::size_t factor_count,
                         double* sums) const {
    const std::size_t stride = round_up(size_, cache_line_doubles);
    const std::size_t max_count = std::min(rows.count, get_device_limits().tile_size / stride + 1);
    const DeviceArray<double> packed = allocate_array(max_count * stride);
    MatrixView view = make_view(x_, tile, shift_.get());
    view.column_count = scaling_.get_feature_count();
    for (std::size_t first = 0; first < rows.count; first += max_count) {
      view.row_count = std::min(max_count, rows.count - first);
      pack_rows(view,
                {rows.indices.get() + first, columns_.get(), scale_.get(), false, true,
                 rows.factors.get() + first * factor_count, factor_count},
                packed.get(), stride);
      add_product(
          {{packed.get(), stride}, {packed.get(), stride, true}, size_, size_, view.row_count},
          sums, size_);
    }
  }

  Matrix x_;
  ColumnScaling scaling_;  ///< Of the selected features.
  std::size_t block_count_;
  std::size_t size_;  ///< The parameters of one block.
  DeviceArray<std::size_t> columns_;
  DeviceArray<double> shift_;
  DeviceArray<double> scale_;
  DeviceArray<double> rates_;
  DeviceArray<double> sums_;
};

struct CudaGramKernel final : GramKernel {
  CudaGramKernel(const Matrix& x, const EvaluationPoint& point, const HessianSpec& spec)
      : x(x), point(point), spec(spec) {}

  // These only divide a pass into chunks.
  [[nodiscard]] double estimate_cycles() const override { return 0; }
  [[nodiscard]] std::size_t count_values_per_chunk() const override { return 0; }
  [[nodiscard]] std::unique_ptr<GramAccumulator> make_accumulator() const override {
    return std::make_unique<CudaGramAccumulator>(x, point, spec);
  }

  Matrix x;
  const EvaluationPoint& point;
  const HessianSpec& spec;
};

}  // namespace

std::unique_ptr<GramKernel> make_gram(const Matrix& x, const EvaluationPoint& point,
                                      const HessianSpec& spec) {
  return std::make_unique<CudaGramKernel>(x, point, spec);
}

}  // namespace gradfit::cuda
