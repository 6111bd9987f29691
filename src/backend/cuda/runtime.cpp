#include "backend/cuda/runtime.hpp"

#include <cublas_api.h>
#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <mutex>

#include "core/fail.hpp"

namespace gradfit::cuda {
namespace {

/// The open GPU. Its memory pool keeps freed arrays until none is in use, at the end of a fit.
struct OpenDevice {
  OpenDevice() {
    cudaDeviceProp properties{};
    if (const cudaError_t status = cudaGetDeviceProperties(&properties, 0); status != cudaSuccess)
      fail(
          "no CUDA GPU is usable ({}); check the NVIDIA driver and CUDA_VISIBLE_DEVICES, or drop "
          "@device",
          cudaGetErrorString(status));
    constexpr std::size_t blocks_per_multiprocessor = 2;  // Their registers allow no more.
    constexpr std::size_t arrays_per_memory = 64;         // A pass has up to ten such arrays.
    limits = {blocks_per_multiprocessor * properties.multiProcessorCount,
              properties.totalGlobalMem / arrays_per_memory / sizeof(double)};
    cudaMemPoolProps pool_properties{};
    pool_properties.allocType = cudaMemAllocationTypePinned;
    pool_properties.location.type = cudaMemLocationTypeDevice;
    check_status(cudaMemPoolCreate(&pool, &pool_properties));
    std::uint64_t threshold = UINT64_MAX;
    check_status(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
  }

  /// Returns the pool's unused memory to the driver, unless an array is in use.
  void trim_pool_if_idle() const {
    if (array_count > 0) return;
    cudaStreamSynchronize(nullptr);
    cudaMemPoolTrimTo(pool, 0);
  }

  DeviceLimits limits{};
  cudaMemPool_t pool = nullptr;
  std::atomic<std::size_t> array_count = 0;
};

OpenDevice& open_device() {
  static OpenDevice device;
  return device;
}

class Cublas {
 public:
  Cublas() {
    const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
    void* library = dlopen(name.c_str(), RTLD_NOW);
    if (library == nullptr)
      fail(
          "cannot load {}; install cuBLAS and add its directory to LD_LIBRARY_PATH, or drop "
          "@device",
          name);
    multiply = reinterpret_cast<decltype(multiply)>(dlsym(library, "cublasDgemmStridedBatched_64"));
    check(reinterpret_cast<decltype(&cublasCreate_v2)>(dlsym(library, "cublasCreate_v2"))(&handle));
  }

  static void check(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail("cuBLAS failed with status {}; free some of the GPU's memory, or drop @device",
           static_cast<int>(status));
  }

  decltype(&cublasDgemmStridedBatched_64) multiply = nullptr;
  cublasHandle_t handle = nullptr;
  std::mutex mutex;  ///< The handle has one workspace.
};

}  // namespace

const DeviceLimits& get_device_limits() { return open_device().limits; }

void check_status(cudaError_t status) {
  if (status != cudaSuccess)
    fail("the GPU failed ({}); check it with nvidia-smi, or drop @device",
         cudaGetErrorString(status));
}

std::shared_ptr<void> allocate_bytes(std::size_t byte_count) {
  if (byte_count == 0) return nullptr;
  OpenDevice& device = open_device();
  void* address = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&address, byte_count, device.pool, nullptr);
  if (status == cudaErrorMemoryAllocation) {
    device.trim_pool_if_idle();
    constexpr double megabyte = 1e6;
    fail(
        "the GPU has too little free memory for an array of {:.1f} MB; free some, use float32 or "
        "fewer rows, or drop @device",
        static_cast<double>(byte_count) / megabyte);
  }
  check_status(status);
  ++device.array_count;
  return {address, [&device](void* array) {
            cudaFreeAsync(array, nullptr);
            --device.array_count;
            device.trim_pool_if_idle();
          }};
}

void multiply_matrices(const MatrixProduct& product, std::size_t count, double* out,
                       std::size_t out_stride) {
  static Cublas cublas;
  const auto& [left, right, row_count, column_count, inner_count] = product;
  const auto to_signed = [](std::size_t value) { return static_cast<std::int64_t>(value); };
  const double one = 1;
  const double zero = 0;
  const std::scoped_lock lock(cublas.mutex);
  Cublas::check(cublas.multiply(
      cublas.handle, left.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
      right.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, to_signed(row_count),
      to_signed(column_count), to_signed(inner_count), &one, left.values,
      to_signed(left.column_stride),
      to_signed(inner_count * (left.is_transposed ? 1 : left.column_stride)), right.values,
      to_signed(right.column_stride),
      to_signed(inner_count * (right.is_transposed ? right.column_stride : 1)), &zero, out,
      to_signed(out_stride), to_signed(out_stride * column_count), to_signed(count)));
}

}  // namespace gradfit::cuda
