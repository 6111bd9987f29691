#include "backend/device_backend.hpp"

#include "backend/cpu/cpu_backend.hpp"
#include "core/fail.hpp"

namespace gradfit {

const Backend& get_backend(const Matrix& x) {
  const auto* device = std::get_if<DeviceStorage>(&x.storage);
  return device != nullptr ? static_cast<const DeviceBackend&>(*device->memory) : get_cpu_backend();
}

Matrix view_on_device(const Matrix& dense) {
  if (dense.is_sparse()) fail("a matrix on the GPU must be dense; convert it");
  const DeviceBackend& backend = get_cuda_backend();
  Matrix x = dense;
  const auto wrap_array = [&]<class Value>(const DenseStorage<Value>* array) {
    if (array == nullptr) return;
    if (x.rows > 0 && x.columns > 0) backend.check_address(array->values);
    x.storage = DeviceStorage{&backend, *array};
  };
  wrap_array(std::get_if<DenseStorage<double>>(&dense.storage));
  wrap_array(std::get_if<DenseStorage<float>>(&dense.storage));
  return x;
}

void write_device_margins(const Matrix& x, std::span<const EquationView> equations,
                          const PaddedVector& coefficients, std::span<double> out) {
  const Backend& backend = get_backend(x);
  const std::size_t output_count = equations.size();
  const BackendArray device_coefficients = backend.upload(coefficients);
  const auto kernels = backend.make_tile_kernels(x, {}, output_count, false);
  const std::size_t stride = kernels->get_rows_per_tile();
  const BackendArray device_margins = backend.allocate_zeros(output_count * stride);
  PaddedVector margins(device_margins.size);
  for_each_tile(*kernels, {0, x.rows}, nullptr, [&](RowRange tile) {
    kernels->compute_dot_products(device_coefficients.data(), device_margins.data());
    backend.copy(device_margins.data(), margins.size(), margins.data());
    for (std::size_t i = 0; i < tile.size(); ++i) {
      for (std::size_t k = 0; k < output_count; ++k)
        out[(tile.first + i) * output_count + k] = margins[k * stride + i] + equations[k].intercept;
    }
  });
}

}  // namespace gradfit
