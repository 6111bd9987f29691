#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <span>
#include <vector>

namespace gradfit {

/// Advises the kernel to back `block` with huge pages. Call it before the first write: page faults
/// on small pages cost more than most of the computation on them.
void prefer_huge_pages(void* block, std::size_t bytes);

/// Reserves `count` elements, backed by huge pages if the block is large.
template <class Value>
void reserve_large(std::vector<Value>& values, std::size_t count) {
  values.reserve(count);
  prefer_huge_pages(values.data(), count * sizeof(Value));
}

/// Resizes to `count` elements, backed by huge pages if the block is large.
template <class Value>
void resize_large(std::vector<Value>& values, std::size_t count) {
  reserve_large(values, count);
  values.resize(count);
}

/// An array of trivially copyable elements that are not initialized, so that several threads can
/// write them first. Unlike `std::vector` it grows by `realloc`, which remaps large blocks without
/// copying them, so appending never needs twice the memory.
template <class Number>
class UninitializedBuffer {
 public:
  /// Returns storage for `count` elements, and may discard the previous contents. A reallocation
  /// adds `extra_capacity` elements (`count` by default) to avoid new page faults on growth.
  /// Unwritten pages use no physical memory, but count against the process's resource limits.
  Number* resize_uninitialized(std::size_t count) { return resize_uninitialized(count, count); }
  Number* resize_uninitialized(std::size_t count, std::size_t extra_capacity) {
    if (count > capacity_) {
      *this = {};
      reserve(count + extra_capacity);
    }
    size_ = count;
    return data();
  }

  /// Adds `count` elements after the existing ones, and returns them.
  std::span<Number> extend_uninitialized(std::size_t count) {
    if (size_ + count > capacity_) reserve(2 * size_ + count);
    size_ += count;
    return as_span().last(count);
  }

  void append(std::span<const Number> values) {
    std::ranges::copy(values, extend_uninitialized(values.size()).begin());
  }

  void truncate(std::size_t size) { size_ = size; }
  [[nodiscard]] Number* data() const { return values_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::span<Number> as_span() const { return {data(), size_}; }

 private:
  struct FreeDeleter {
    void operator()(Number* values) const { std::free(values); }
  };

  void reserve(std::size_t capacity) {
    void* new_data = std::realloc(data(), capacity * sizeof(Number));
    if (new_data == nullptr) throw std::bad_alloc();
    static_cast<void>(values_.release());
    values_.reset(static_cast<Number*>(new_data));
    capacity_ = capacity;
    prefer_huge_pages(new_data, capacity * sizeof(Number));
  }

  std::unique_ptr<Number, FreeDeleter> values_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// Prefetches the address `bytes` after `base`.
[[gnu::always_inline]] inline void prefetch(const void* base, std::ptrdiff_t bytes) {
  // The address may lie past an array, which a prefetch allows but pointer arithmetic does not.
  const auto address = reinterpret_cast<std::uintptr_t>(base) + static_cast<std::uintptr_t>(bytes);
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(*-int-to-ptr)
}

}  // namespace gradfit
