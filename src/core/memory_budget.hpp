#pragma once

#include <cstddef>
#include <optional>

#include "gradfit/options.hpp"

namespace gradfit {

/// The maximum number of bytes that the rows of a fit may occupy in memory.
class MemoryBudget {
 public:
  /// Throws `Error` if `options.memory` is not a valid size.
  explicit MemoryBudget(const Options& options);

  /// Returns `options.memory` if it was set, else 3/4 of the memory that is free at the first call.
  std::size_t get_bytes();
  bool is_exceeded_by(std::size_t required_bytes);

 private:
  std::optional<std::size_t> bytes_;
};

}  // namespace gradfit
