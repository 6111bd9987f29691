// Generic loops and sums. A sum has a fixed order for a given GPU, and uses no atomic operation.
#pragma once

#include <algorithm>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "backend/cuda/kernels.hpp"

namespace gradfit::cuda {

constexpr int block_size = 256;

template <class... Parameters>
void launch_kernel(void (*kernel)(Parameters...), std::size_t block_count,
                   const std::type_identity_t<Parameters>&... arguments) {
  cudaLaunchConfig_t config{};
  config.gridDim.x = static_cast<unsigned>(block_count);
  config.blockDim.x = block_size;
  check_status(cudaLaunchKernelEx(&config, kernel, arguments...));
}

/// Returns the blocks for a loop over `count` indices in each of `segment_count` segments.
inline std::size_t count_blocks(std::size_t count, std::size_t segment_count = 1) {
  // These loops need so few registers that this many times the blocks are resident.
  constexpr std::size_t occupancy_factor = 4;
  return std::clamp<std::size_t>(
      (count + block_size - 1) / block_size, 1,
      (occupancy_factor * get_device_limits().block_count - 1) / segment_count + 1);
}

template <class Body>
__global__ void run_loop(std::size_t count, Body body) {
  for (std::size_t i = std::size_t{blockIdx.x} * block_size + threadIdx.x; i < count;
       i += std::size_t{gridDim.x} * block_size)
    body(i);
}

/// Calls `body(i)` on the device for each i below `count`.
template <class Body>
void for_each_index(std::size_t count, const Body& body) {
  launch_kernel(run_loop<Body>, count_blocks(count), count, body);
}

struct Add {
  GRADFIT_HOST_DEVICE double operator()(double left, double right) const { return left + right; }
  GRADFIT_HOST_DEVICE LossSums operator()(const LossSums& left, const LossSums& right) const {
    return {left.loss + right.loss, left.derivative + right.derivative,
            left.curvature + right.curvature, left.pearson + right.pearson};
  }
};

struct Max {
  GRADFIT_HOST_DEVICE double operator()(double left, double right) const {
    return std::max(left, right);
  }
};

/// Writes the combination of every thread's `value` to the block's entry of `partials`.
template <class Combine, class Sum>
__device__ void combine_block(const Sum& value, Sum* partials) {
  __shared__ double storage[block_size * sizeof(Sum) / sizeof(double)];
  Sum* values = reinterpret_cast<Sum*>(storage);
  values[threadIdx.x] = value;
  __syncthreads();
  if (threadIdx.x != 0) return;
  Sum total{};
  for (int thread = 0; thread < block_size; ++thread) total = Combine()(total, values[thread]);
  partials[blockIdx.x] = total;
}

/// Returns the combination of each `block_count` consecutive `partials`.
template <class Combine, class Sum>
std::vector<Sum> combine_partials(const Sum* partials, std::size_t block_count,
                                  std::size_t segment_count) {
  std::vector<Sum> values(block_count * segment_count);
  copy_values(partials, values.size(), values.data());
  std::vector<Sum> totals(segment_count);
  for (std::size_t i = 0; i < values.size(); ++i)
    totals[i / block_count] = Combine()(totals[i / block_count], values[i]);
  return totals;
}

template <class Combine, class Sum, class Term>
__global__ void run_reduction(std::size_t count, std::size_t block_count, Term term,
                              Sum* partials) {
  const std::size_t segment = blockIdx.x / block_count;
  Sum sum{};
  for (std::size_t i = blockIdx.x % block_count * block_size + threadIdx.x; i < count;
       i += block_count * block_size)
    sum = Combine()(sum, term(i, segment));
  combine_block<Combine>(sum, partials);
}

/// Returns, for each k below `segment_count`, the combination of `term(i, k)` for i below `count`.
template <class Sum, class Combine = Add, class Term>
std::vector<Sum> reduce_segments(std::size_t count, std::size_t segment_count, const Term& term) {
  const std::size_t block_count = count_blocks(count, segment_count);
  const DeviceArray<Sum> partials = allocate_array<Sum>(block_count * segment_count);
  launch_kernel(run_reduction<Combine, Sum, Term>, block_count * segment_count, count, block_count,
                term, partials.get());
  return combine_partials<Combine>(partials.get(), block_count, segment_count);
}

}  // namespace gradfit::cuda
