#pragma once

#include <span>

#include "core/device_memory.hpp"
#include "gradfit/equation.hpp"
#include "reduction/kernels/backend.hpp"

namespace gradfit {

/// A back end with its own memory. Every `DeviceStorage` refers to one.
class DeviceBackend : public Backend, public DeviceMemory {
 public:
  /// Throws `Error` unless `address` is in this device's memory.
  virtual void check_address(const void* address) const = 0;
};

/// Loads the CUDA driver on first use. Throws `Error` if this build has no CUDA back end, or if no
/// GPU is usable.
const DeviceBackend& get_cuda_backend();

/// Returns the back end of the memory that holds `x`.
const Backend& get_backend(const Matrix& x);

/// Like `backend::write_margins`, for `x` on a device and without any check. `coefficients` are
/// those of `equations`, in the `Layout` of `x`.
void write_device_margins(const Matrix& x, std::span<const EquationView> equations,
                          const PaddedVector& coefficients, std::span<double> out);

}  // namespace gradfit
