#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "gradfit/data.hpp"

namespace gradfit {

/// The rows and columns of a matrix to copy. An empty list means all of them.
struct Submatrix {
  std::span<const std::size_t> row_indices = {};
  std::span<const std::size_t> column_indices = {};
};

/// How host code accesses a matrix with a `DeviceStorage`.
class DeviceMemory {
 public:
  /// A matrix in device memory, and the owner of its values.
  struct Copy {
    Matrix x;
    std::shared_ptr<const void> owner = {};
  };

  virtual ~DeviceMemory() = default;

  /// Returns `part` of `x` as row-major doubles in device memory.
  [[nodiscard]] virtual Copy copy_submatrix(const Matrix& x, const Submatrix& part) const = 0;
  /// Writes the same values to `out`, which is in host memory.
  virtual void read_submatrix(const Matrix& x, const Submatrix& part, double* out) const = 0;
};

}  // namespace gradfit
