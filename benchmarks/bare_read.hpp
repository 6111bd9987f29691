#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gradfit::benchmarks {

/// Loads `bytes` with the widest SIMD vectors, as a memory-bandwidth baseline. The result only
/// prevents the compiler from eliminating the loads.
std::uint8_t read_all_bytes(std::span<const std::byte> bytes);

}  // namespace gradfit::benchmarks
