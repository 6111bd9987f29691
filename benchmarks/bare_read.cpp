#include "bare_read.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bare_read.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gradfit::benchmarks::HWY_NAMESPACE {

std::uint8_t xor_bytes(const std::uint8_t* bytes, std::size_t size) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::ScalableTag<std::uint8_t> tag;
  const std::size_t lane_count = hn::Lanes(tag);
  auto even = hn::Zero(tag);
  auto odd = hn::Zero(tag);
  for (std::size_t offset = 0; offset + 2 * lane_count <= size; offset += 2 * lane_count) {
    even = hn::Xor(even, hn::LoadU(tag, bytes + offset));
    odd = hn::Xor(odd, hn::LoadU(tag, bytes + offset + lane_count));
  }
  return hn::AllTrue(tag, hn::Eq(even, odd)) ? 1 : 0;
}

}  // namespace gradfit::benchmarks::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::benchmarks {

HWY_EXPORT(xor_bytes);

std::uint8_t read_all_bytes(std::span<const std::byte> bytes) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(bytes.data());
  return HWY_DYNAMIC_DISPATCH(xor_bytes)(first, bytes.size());
}

}  // namespace gradfit::benchmarks
#endif
