#include <algorithm>
#include <array>
#include <stdexcept>

#include "backend/cuda/views.hpp"
#include "backend/device_backend.hpp"
#include "core/fail.hpp"

namespace gradfit::cuda {
namespace {

/// The costs on a data-center GPU, which streams 2.4 TB/s and multiplies doubles at 45 TFLOP/s.
class CudaCostModel final : public CostModel {
 public:
  [[nodiscard]] double estimate_pass(const Shape& shape) const override {
    constexpr double latency_cycles = 3e5;  // A few launches and copies.
    const auto output_count = static_cast<double>(shape.output_count);
    // With several outputs, X is also copied and read twice more.
    const double cycles_per_entry =
        output_count == 1 ? cycles_per_value
                          : 4 * cycles_per_value + 2 * cycles_per_product * output_count;
    return latency_cycles +
           static_cast<double>(shape.row_count) *
               (shape.entries_per_row * cycles_per_entry + 10 * cycles_per_value * output_count) +
           10 * static_cast<double>(shape.get_parameter_count());
  }
  [[nodiscard]] double estimate_gram_row(const Shape& shape,
                                         bool /*single_precision*/) const override {
    const auto size = static_cast<double>(shape.get_parameter_count());
    return size * (3 * cycles_per_value + cycles_per_product * size);
  }
  [[nodiscard]] bool has_narrow_gram(const Shape& /*shape*/) const override { return false; }
  [[nodiscard]] bool is_sampling_cheap() const override { return false; }

 private:
  static constexpr double cycles_per_value = 0.01;
  static constexpr double cycles_per_product = 1.3e-4;
};

class CudaBackend final : public DeviceBackend {
 public:
  [[nodiscard]] const CostModel& get_cost_model() const override { return costs_; }
  [[nodiscard]] RowPartition partition_rows(std::size_t row_count, double /*cycles*/,
                                            double /*result_size*/) const override {
    return {row_count, 0};
  }

  [[nodiscard]] BackendArray allocate_row_values(std::size_t size) const override {
    DeviceArray<double> array = allocate_array(round_up(size, cache_line_doubles));
    return {array.get(), size, std::move(array)};
  }
  [[nodiscard]] BackendArray allocate_zeros(std::size_t size) const override {
    BackendArray array = allocate_row_values(size);
    copy(nullptr, size, array.data());
    return array;
  }
  [[nodiscard]] BackendArray upload(PaddedVector values) const override {
    BackendArray array = allocate_row_values(values.size());
    copy(values.data(), values.size(), array.data());
    return array;
  }
  [[nodiscard]] PaddedVector download(BackendArray array) const override {
    PaddedVector values(array.size);
    copy(array.data(), array.size, values.data());
    return values;
  }
  void copy(const double* source, std::size_t count, double* destination) const override {
    if (count == 0) return;
    source != nullptr ? copy_values(source, count, destination)
                      : check_status(cudaMemset(destination, 0, count * sizeof(double)));
  }
  void copy_row_values(const double* source, RowLayout layout, double* destination,
                       std::size_t destination_stride) const override {
    cuda::copy_row_values(make_row_values(source, layout), destination, destination_stride);
  }

  [[nodiscard]] BackendRows upload_rows(const Data& data) const override {
    if (data.x.is_sparse())
      fail(
          "@device(cuda) needs dense features, but these are sparse; convert them, or drop "
          "@device");
    const auto owners = std::make_shared<std::vector<std::shared_ptr<const void>>>();
    const auto upload_values = [&]<class Value>(std::span<const Value> values) {
      return std::span(static_cast<const Value*>(owners->emplace_back(upload_array(values)).get()),
                       values.size());
    };
    Matrix x = data.x;
    const auto upload_matrix = [&]<class Value>(const DenseStorage<Value>* host) {
      if (host == nullptr) return;
      DenseStorage<Value> array = *host;
      std::vector<Value> contiguous;
      if ((array.column_stride != 1 || std::cmp_not_equal(array.row_stride, x.columns)) &&
          (array.row_stride != 1 || std::cmp_not_equal(array.column_stride, x.rows))) {
        RowReader reader(data.x);
        contiguous.reserve(x.rows * x.columns);
        for (std::size_t row = 0; row < x.rows; ++row) contiguous.append_range(reader[row].values);
        array = {contiguous.data(), static_cast<std::ptrdiff_t>(x.columns), 1};
      }
      array.values = upload_values(std::span(array.values, x.rows * x.columns)).data();
      x.storage = DeviceStorage{this, array};
    };
    upload_matrix(std::get_if<DenseStorage<double>>(&data.x.storage));
    upload_matrix(std::get_if<DenseStorage<float>>(&data.x.storage));
    return {{x, upload_values(data.y), upload_values(data.weights), upload_values(data.offsets)},
            owners};
  }

  [[nodiscard]] Copy copy_submatrix(const Matrix& x, const Submatrix& part) const override {
    MatrixView view =
        make_view(x, {0, part.row_indices.empty() ? x.rows : part.row_indices.size()});
    if (!part.column_indices.empty()) view.column_count = part.column_indices.size();
    const DeviceArray<double> values = allocate_array(view.row_count * view.column_count);
    pack_rows(view, {upload_array(part.row_indices).get(), upload_array(part.column_indices).get()},
              values.get(), view.column_count);
    const DenseStorage<double> array{values.get(), static_cast<std::ptrdiff_t>(view.column_count),
                                     1};
    return {{view.row_count, view.column_count, DeviceStorage{this, array}}, values};
  }
  void read_submatrix(const Matrix& x, const Submatrix& part, double* out) const override {
    const Copy submatrix = copy_submatrix(x, part);
    copy(static_cast<const double*>(submatrix.owner.get()), count_stored_entries(submatrix.x), out);
  }
  void check_address(const void* address) const override {
    cudaPointerAttributes attributes{};
    check_status(cudaPointerGetAttributes(&attributes, address));
    if (attributes.type != cudaMemoryTypeDevice || attributes.device != 0)
      fail(
          "X is not in the memory of the first visible GPU; move it there, or select its GPU with "
          "CUDA_VISIBLE_DEVICES");
  }

  [[nodiscard]] std::unique_ptr<TileKernels> make_tile_kernels(
      const Matrix& x, std::span<const double> shift, std::size_t output_count,
      bool /*allows_single_precision*/) const override {
    return make_tiles(x, shift, output_count);
  }
  [[nodiscard]] std::unique_ptr<GramKernel> make_gram_kernel(
      const Matrix& x, const Shape& /*shape*/, const EvaluationPoint& point,
      const HessianSpec& spec) const override {
    return make_gram(x, point, spec);
  }

  void evaluate_loss(RowRange tile, double* margins, const double* intercepts,
                     RowDerivatives& rows) const override {
    const std::vector<LossSums> sums = cuda::evaluate_loss(
        {margins, tile.size(), rows.output_count, rows.stride},
        upload_array<double>({intercepts, rows.output_count}).get(), make_loss_rows(rows, tile));
    for (std::size_t k = 0; k < sums.size(); ++k) add_loss_sums(sums[k], k, rows);
  }
  void apply_curvature(RowCurvatures curvatures, std::size_t row_count,
                       const CurvatureProduct& product) const override {
    const std::vector<double> sums = cuda::apply_curvature(
        {product.margins, row_count, product.output_count, product.stride},
        upload_array<double>({product.intercepts, product.output_count}).get(), curvatures.values,
        curvatures.stride, product.factors);
    for (std::size_t k = 0; k < sums.size(); ++k) product.factor_sums[k] += sums[k];
  }
  void add_dot_product(const double* left, const double* right, RowLayout layout,
                       double& sum) const override {
    for (const double product : compute_dot_products(make_row_values(left, layout), right))
      sum += product;
  }
  void update_margin_change(RowRange tile, const double* margins, const double* intercepts,
                            const RowDerivatives& rows, MarginChange& max_change) const override {
    const DeviceArray<double> device_intercepts =
        upload_array<double>({intercepts, rows.output_count});
    const auto find_max = [&](const double* tests, bool is_per_output) {
      return find_max_margin_change(
          make_row_values(margins, {tile.size(), rows.output_count, rows.stride}),
          device_intercepts.get(), tests, is_per_output);
    };
    max_change = {
        std::max(max_change.of_weighted_rows,
                 find_max(get_optional_entry(rows.data.weights, tile.first), false)),
        std::max(max_change.of_curved_rows, find_max(rows.get_row_curvatures().values, true))};
  }

  [[nodiscard]] ColumnSums sum_columns(const Data& data, RowRange rows,
                                       const ColumnScaling& scaling,
                                       const ThreadPool& /*thread_pool*/) const override {
    const std::size_t count = data.x.columns;
    BackendArray moments = allocate_zeros(3 * count);
    add_moments(make_view(data.x, rows, upload_array<double>(scaling.shift).get()),
                {get_optional_entry(data.weights, rows.first), scaling.weight_scale,
                 upload_array<double>(scaling.scale).get(), moments.data(), moments.data() + count,
                 moments.data() + 2 * count});
    const PaddedVector values = download(std::move(moments));
    ColumnSums sums{AlignedVector<ColumnSum>(count)};
    for (std::size_t j = 0; j < count; ++j)
      sums.columns[j] = {values[j], values[count + j], values[2 * count + j]};
    return sums;
  }
  void run_sgd_steps(const Data& /*data*/, std::span<const std::size_t> /*order*/,
                     const SgdSettings& /*settings*/, SgdState& /*state*/) const override {
    throw std::logic_error("check_device rejects stochastic descent");
  }

 private:
  /// For kernels that only read `values`.
  static RowValues make_row_values(const double* values, RowLayout layout) {
    return {const_cast<double*>(values), layout.row_count, layout.output_count, layout.stride};
  }

  CudaCostModel costs_;
};

}  // namespace
}  // namespace gradfit::cuda

const gradfit::DeviceBackend& gradfit::get_cuda_backend() {
  cuda::get_device_limits();
  int current_device = 0;
  cuda::check_status(cudaGetDevice(&current_device));
  if (current_device != 0)
    fail(
        "gradfit uses the first visible GPU, but GPU {} is current; select it with "
        "CUDA_VISIBLE_DEVICES instead",
        current_device);
  static const cuda::CudaBackend instance;
  return instance;
}
