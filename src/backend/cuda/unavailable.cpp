// Replaces the rest of this directory in a build without `GRADFIT_CUDA`.

#include "backend/device_backend.hpp"
#include "core/fail.hpp"

const gradfit::DeviceBackend& gradfit::get_cuda_backend() {
  fail(
      "this build of gradfit has no CUDA back end; build it with -DGRADFIT_CUDA=ON, or keep the "
      "data on the host and drop @device");
}
