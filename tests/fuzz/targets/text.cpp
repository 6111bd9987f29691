#include <cstddef>

#include "../checks.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  gradfit::test::check_text({bytes, size});
  return 0;
}
