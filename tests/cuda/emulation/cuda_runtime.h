// The part of CUDA that the back end uses, on the CPU. Each thread of a block is a fiber, which
// yields at a barrier. Device memory is readable only by kernels, copies and cuBLAS. This tests
// indexing, arithmetic and barriers, but not alignment, streams or speed.
#pragma once

#include <cstddef>
#include <functional>

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
#define __device__
#define __global__
#define __shared__ static
#define __launch_bounds__(...)

#pragma GCC visibility push(default)
inline namespace cuda_emulation {

enum cudaError_t { cudaSuccess, cudaErrorMemoryAllocation, cudaErrorNoDevice };
enum {
  cudaMemcpyDefault,
  cudaMemAllocationTypePinned,
  cudaMemLocationTypeDevice,
  cudaMemoryTypeDevice,
  cudaMemoryTypeUnregistered,
  cudaMemPoolAttrReleaseThreshold
};
using cudaMemPool_t = void*;

struct dim3 {
  unsigned x = 1;
};
struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
};
struct cudaDeviceProp {
  std::size_t totalGlobalMem;
  int multiProcessorCount;
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type;
  } location;
};
struct cudaPointerAttributes {
  int type;
  int device;
};

extern dim3 threadIdx;
extern dim3 blockIdx;
extern dim3 gridDim;
void __syncthreads();

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address);
cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t size, cudaMemPool_t pool,
                                    void* stream);
cudaError_t cudaFreeAsync(void* address, void* stream);
cudaError_t cudaMemcpy(void* destination, const void* source, std::size_t size, int kind);
cudaError_t cudaMemset(void* destination, int value, std::size_t size);

inline const char* cudaGetErrorString(cudaError_t /*status*/) { return "emulated error"; }
inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}
// Every operation is synchronous, and freed memory is reused at once.
inline cudaError_t cudaStreamSynchronize(void* /*stream*/) { return cudaSuccess; }
inline cudaError_t cudaMemPoolCreate(const auto&... /*arguments*/) { return cudaSuccess; }
inline cudaError_t cudaMemPoolSetAttribute(const auto&... /*arguments*/) { return cudaSuccess; }
inline cudaError_t cudaMemPoolTrimTo(const auto&... /*arguments*/) { return cudaSuccess; }

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& run_thread);

cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, auto kernel,
                               const auto&... arguments) {
  run_grid(*config, [&] { kernel(arguments...); });
  return cudaSuccess;
}

/// What tests can change and observe.
struct EmulatedDevice {
  bool is_present = true;
  std::size_t max_byte_count = std::size_t{1} << 30U;
  std::size_t allocated_byte_count = 0;
  std::size_t launch_count = 0;
};
extern EmulatedDevice emulated_device;

}  // namespace cuda_emulation
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
