#pragma once

#include <cstddef>
#include <memory>

namespace gradfit {

/// A shared array of doubles in a back end's memory, zero-padded to a whole cache line. Only that
/// back end may dereference a pointer into it.
struct BackendArray {
  [[nodiscard]] double* data() const { return values; }
  [[nodiscard]] bool empty() const { return size == 0; }

  double* values = nullptr;
  std::size_t size = 0;
  std::shared_ptr<void> owner = {};
};

}  // namespace gradfit
