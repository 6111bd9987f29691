#pragma once

#include <memory>
#include <span>

#include "core/expanded_rows.hpp"
#include "reduction/kernels/tile_kernels.hpp"

namespace gradfit::backend {

/// Returns the kernels for one output on the features of `storage` in `scope`. They compute each
/// tile into a buffer. `shift` has one element per feature in `scope`, or none.
std::unique_ptr<TileKernels> make_expanded_tiles(const CodedStorage& storage, FeatureScope scope,
                                                 std::span<const double> shift);

}  // namespace gradfit::backend
