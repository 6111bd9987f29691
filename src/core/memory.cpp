#include "core/memory.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gradfit {

void prefer_huge_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) {
#ifdef __linux__
  constexpr std::size_t page_bytes = 4096;
  constexpr std::size_t min_block_bytes = 4 << 20;  // Always contains an aligned 2 MB huge page.
  if (bytes < min_block_bytes) return;
  const std::size_t page_offset = reinterpret_cast<std::uintptr_t>(block) % page_bytes;
  madvise(static_cast<char*>(block) - page_offset, bytes + page_offset, MADV_HUGEPAGE);
#endif
}

}  // namespace gradfit
