// Device memory and cuBLAS. All work is queued on the legacy default stream, so it runs in order.
// The kernels include this header, so it must be valid C++20.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>

namespace gradfit::cuda {

/// The limits of the GPU. They determine the order of every sum.
struct DeviceLimits {
  std::size_t block_count;  ///< Enough blocks of a matrix kernel to occupy every multiprocessor.
  std::size_t tile_size;    ///< The number of doubles that an array for one tile may have.
};

/// Opens the first visible GPU on first use. Throws `Error` if there is none.
const DeviceLimits& get_device_limits();

/// Throws `Error` unless `status` is success.
void check_status(cudaError_t status);

/// Returns uninitialized device memory. Throws `Error` if too little is free.
std::shared_ptr<void> allocate_bytes(std::size_t byte_count);

template <class Value>
using DeviceArray = std::shared_ptr<Value>;

template <class Value = double>
DeviceArray<Value> allocate_array(std::size_t count) {
  return std::static_pointer_cast<Value>(allocate_bytes(count * sizeof(Value)));
}

/// Either array may be in host memory.
template <class Value>
void copy_values(const Value* source, std::size_t count, Value* destination) {
  check_status(cudaMemcpy(destination, source, count * sizeof(Value), cudaMemcpyDefault));
}

/// Returns null if `values` is empty.
template <class Value>
DeviceArray<Value> upload_array(std::span<const Value> values) {
  if (values.empty()) return nullptr;
  DeviceArray<Value> array = allocate_array<Value>(values.size());
  copy_values(values.data(), values.size(), array.get());
  return array;
}

/// A factor of a matrix product. `values` is column-major, and is transposed first if requested.
struct ProductFactor {
  const double* values;
  std::size_t column_stride;
  bool is_transposed = false;
};

/// The product of a `row_count` × `inner_count` and an `inner_count` × `column_count` matrix.
struct MatrixProduct {
  ProductFactor left;
  ProductFactor right;
  std::size_t row_count;
  std::size_t column_count;
  std::size_t inner_count;
};

/// Writes `count` consecutive column-major products to `out`. Each takes the next `inner_count`
/// columns of the left factor and rows of the right one. Loads cuBLAS on first use.
void multiply_matrices(const MatrixProduct& product, std::size_t count, double* out,
                       std::size_t out_stride);

}  // namespace gradfit::cuda
