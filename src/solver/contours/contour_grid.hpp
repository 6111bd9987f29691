#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/contour_grid.hpp"

namespace gradfit::solver {

using Path = std::vector<std::vector<double>>;

struct ContourSettings {
  /// The indices of the parameters on the two axes. With more than two, the plane is spanned by the
  /// principal directions of the first path, through its end.
  std::vector<std::size_t> free_parameters;
  std::size_t max_points_per_axis = 33;  ///< Of the grid on which the function is evaluated.
  bool allows_unequal_scales = true;     ///< Whether the parameters may have different units.
};

/// Evaluates `function` on a grid around `paths`, whose points must be finite. The grid is empty if
/// there are fewer than two free parameters, or the paths have zero extent.
ContourGrid compute_contour_grid(const std::function<double(std::span<const double>)>& function,
                                 std::span<const Path> paths, const ContourSettings& settings);

}  // namespace gradfit::solver
