#include <cstddef>

#include "../formula_check.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  gradfit::test::check_formula({bytes, size});
  return 0;
}
