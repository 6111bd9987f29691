#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "cublas_api.h"
#include "cuda_runtime.h"

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
inline namespace cuda_emulation {
namespace {

/// Fills new memory and the gaps between arrays. As a double it is NaN, which exposes an
/// uninitialized or out-of-bounds read.
constexpr unsigned char poison = 0xff;
constexpr std::size_t gap_size = 256;  // Also the alignment, as on a GPU.
constexpr std::size_t arena_size = std::size_t{1} << 31U;

std::mutex device_mutex;
unsigned char* const arena = []() noexcept {
  void* address =
      mmap(nullptr, arena_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  madvise(address, arena_size, MADV_HUGEPAGE);  // Protecting them is far faster.
  return static_cast<unsigned char*>(address);
}();
std::map<unsigned char*, std::size_t> array_sizes;

void require(bool condition, const char* message) {
  if (condition) return;
  std::fputs(message, stderr);
  std::abort();
}

/// Makes device memory accessible during one operation.
class DeviceAccess {
 public:
  DeviceAccess() { mprotect(arena, arena_size, PROT_READ | PROT_WRITE); }
  ~DeviceAccess() { mprotect(arena, arena_size, PROT_NONE); }
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;

 private:
  std::scoped_lock<std::mutex> lock_{device_mutex};
};

/// The buffer of `__builtin_setjmp`. Unlike `swapcontext`, a switch with it makes no system call.
using Context = std::array<void*, 5>;

/// Saves `current` and calls `jump`. Returns when another fiber jumps to `current`.
// NOLINTNEXTLINE(clang-diagnostic-unknown-attributes): only GCC has `noipa`.
[[gnu::noipa]] void leave_context(Context& current, void (*jump)(void*), void* next) {
  if (__builtin_setjmp(current.data()) == 0) jump(next);
}

void switch_context(Context& current, Context& next) {
  leave_context(
      current, [](void* target) { __builtin_longjmp(static_cast<void**>(target), 1); },
      static_cast<void*>(next.data()));
}

struct Fiber {
  Context context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  bool is_in_kernel = false;
};

Context scheduler;
std::vector<Fiber> fibers;
const std::function<void()>* current_kernel = nullptr;
bool is_in_fiber = false;

[[noreturn]] void run_fiber() {
  for (Fiber& fiber = fibers.back();; fiber.is_in_kernel = false) {
    switch_context(fiber.context, scheduler);
    fiber.is_in_kernel = true;
    (*current_kernel)();
  }
}

/// Runs the last fiber until it waits for a kernel.
[[gnu::noinline]] void start_fiber() {
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {fibers.back().stack.data(), 0, fibers.back().stack.size()};
  makecontext(&context, run_fiber, 0);
  leave_context(
      scheduler, [](void* target) { setcontext(static_cast<ucontext_t*>(target)); }, &context);
}

/// Runs `thread` up to its next barrier, and returns whether there was one.
bool resume_thread(unsigned thread) {
  threadIdx.x = thread;
  is_in_fiber = true;
  switch_context(scheduler, fibers[thread].context);
  is_in_fiber = false;
  return fibers[thread].is_in_kernel;
}

void run_block(unsigned thread_count, bool is_reversed) {
  const auto get_thread = [&](unsigned k) { return is_reversed ? thread_count - 1 - k : k; };
  for (bool has_started = false, is_at_barrier = true; is_at_barrier; has_started = true) {
    is_at_barrier = resume_thread(get_thread(0));
    for (unsigned k = 1; k < thread_count; ++k) {
      if (has_started || is_at_barrier) {
        require(resume_thread(get_thread(k)) == is_at_barrier,
                "only some threads reach a barrier\n");
      } else {  // A kernel without barriers needs no fibers.
        threadIdx.x = get_thread(k);
        (*current_kernel)();
      }
    }
  }
}

}  // namespace

dim3 threadIdx;
dim3 blockIdx;
dim3 gridDim;
EmulatedDevice emulated_device;

void __syncthreads() {
  require(is_in_fiber, "only some threads reach a barrier\n");
  switch_context(fibers[threadIdx.x].context, scheduler);
}

void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& run_thread) {
  const DeviceAccess access;
  require(config.gridDim.x > 0, "a grid has no blocks\n");
  fibers.reserve(config.blockDim.x);
  while (fibers.size() < config.blockDim.x) {
    fibers.emplace_back();
    start_fiber();
  }
  current_kernel = &run_thread;
  gridDim = config.gridDim;
  // Alternating the order of the threads exposes a missing barrier in either direction.
  const std::size_t launch = ++emulated_device.launch_count;
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
    run_block(config.blockDim.x, (launch + blockIdx.x) % 2 == 0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {std::size_t{1} << 24U, 1};  // So small that test data has several tiles.
  return emulated_device.is_present ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  const bool is_on_device = !std::less<const void*>()(address, arena) &&
                            std::less<const void*>()(address, arena + arena_size);
  *attributes = {is_on_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered, 0};
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t size, cudaMemPool_t /*pool*/,
                                    void* /*stream*/) {
  const DeviceAccess access;
  if (emulated_device.allocated_byte_count + size > emulated_device.max_byte_count)
    return cudaErrorMemoryAllocation;
  unsigned char* start = arena;
  for (const auto& [array, array_size] : array_sizes) {
    if (start + size + gap_size <= array) break;
    start = array + (array_size / gap_size + 2) * gap_size;
  }
  std::memset(start, poison, size + gap_size);
  *address = start;
  emulated_device.allocated_byte_count += array_sizes[start] = size;
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, void* /*stream*/) {
  const DeviceAccess access;
  const auto array = array_sizes.extract(static_cast<unsigned char*>(address));
  require(std::ranges::count(std::span(array.key() + array.mapped(), gap_size), poison) == gap_size,
          "a kernel wrote beyond an array\n");
  std::memset(address, poison, array.mapped());
  emulated_device.allocated_byte_count -= array.mapped();
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* destination, const void* source, std::size_t size, int /*kind*/) {
  const DeviceAccess access;
  std::memcpy(destination, source, size);
  return cudaSuccess;
}

cudaError_t cudaMemset(void* destination, int value, std::size_t size) {
  const DeviceAccess access;
  std::memset(destination, value, size);
  return cudaSuccess;
}

}  // namespace cuda_emulation

cublasStatus_t cublasCreate_v2(cublasHandle_t* /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasDgemmStridedBatched_64(
    cublasHandle_t /*handle*/, cublasOperation_t a_operation, cublasOperation_t b_operation,
    std::int64_t m, std::int64_t n, std::int64_t k, const double* alpha, const double* a,
    std::int64_t lda, std::int64_t a_stride, const double* b, std::int64_t ldb,
    std::int64_t b_stride, const double* beta, double* c, std::int64_t ldc, std::int64_t c_stride,
    std::int64_t batch_count) {
  const bool is_a_transposed = a_operation == CUBLAS_OP_T;
  const bool is_b_transposed = b_operation == CUBLAS_OP_T;
  if (lda < (is_a_transposed ? k : m) || ldb < (is_b_transposed ? n : k) || ldc < m || *beta != 0)
    return CUBLAS_STATUS_INVALID_VALUE;
  const DeviceAccess access;
  for (std::int64_t batch = 0; batch < batch_count; ++batch) {
    for (std::int64_t index = 0; index < m * n; ++index) {
      const double* row = a + batch * a_stride + index % m * (is_a_transposed ? lda : 1);
      const double* column = b + batch * b_stride + index / m * (is_b_transposed ? 1 : ldb);
      double sum = 0;
      for (std::int64_t l = 0; l < k; ++l)
        sum += row[l * (is_a_transposed ? 1 : lda)] * column[l * (is_b_transposed ? ldb : 1)];
      c[batch * c_stride + index / m * ldc + index % m] = *alpha * sum;
    }
  }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
