#pragma once

#include "reduction/kernels/backend.hpp"

namespace gradfit::test {

/// Returns a back end that computes with the CPU's kernels but, like a device, hands out pointers
/// that the host cannot dereference. A reduction that reads its memory directly crashes. It also
/// processes a batch as a single chunk.
const Backend& get_opaque_backend();

}  // namespace gradfit::test
