#pragma once

#include <memory>
#include <span>

#include "reduction/kernels/tile_kernels.hpp"

namespace gradfit::backend {

/// As `make_expanded_tiles` for `FeatureScope::numeric`, but a term with at most one spline and few
/// levels costs a single cubic per row instead of one value per feature. `storage` must have dense
/// numbers.
std::unique_ptr<TileKernels> make_spline_tiles(const CodedStorage& storage,
                                               std::span<const double> shift);

}  // namespace gradfit::backend
