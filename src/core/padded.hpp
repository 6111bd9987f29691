#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>
#include <vector>

#include "core/memory.hpp"

namespace gradfit {

/// The size of a cache line, and of the widest SIMD vector that the kernels use.
constexpr std::size_t cache_line_bytes = 64;
constexpr std::size_t cache_line_doubles = cache_line_bytes / sizeof(double);

constexpr std::size_t round_up(std::size_t count, std::size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

/// Aligns allocations to a cache line, and requests huge pages for large ones.
template <class Value>
struct CacheAlignedAllocator {
  using value_type = Value;
  static constexpr std::align_val_t alignment{cache_line_bytes};

  Value* allocate(std::size_t count) {
    void* block = ::operator new(count * sizeof(Value), alignment);
    prefer_huge_pages(block, count * sizeof(Value));
    return static_cast<Value*>(block);
  }
  void deallocate(Value* values, std::size_t /*count*/) { ::operator delete(values, alignment); }
  bool operator==(const CacheAlignedAllocator&) const = default;
};

template <class Value>
using AlignedVector = std::vector<Value, CacheAlignedAllocator<Value>>;

/// A cache-aligned vector of doubles, zero-padded to a multiple of the cache line size so that SIMD
/// loops need no scalar remainder.
class PaddedVector {
 public:
  explicit PaddedVector(std::size_t size = 0)
      : values_(round_up(size, cache_line_doubles)), size_(size) {}
  explicit PaddedVector(std::span<const double> values, std::size_t min_size = 0)
      : PaddedVector(std::max(values.size(), min_size)) {
    std::copy(values.begin(), values.end(), values_.begin());
  }

  double* data() { return values_.data(); }
  [[nodiscard]] const double* data() const { return values_.data(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  double& operator[](std::size_t index) { return values_[index]; }
  double operator[](std::size_t index) const { return values_[index]; }
  void set_zero() { std::fill(values_.begin(), values_.end(), 0.0); }
  [[nodiscard]] std::vector<double> to_vector() const { return {data(), data() + size_}; }

 private:
  AlignedVector<double> values_;
  std::size_t size_;
};

}  // namespace gradfit
