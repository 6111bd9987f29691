#pragma once

#include <cstddef>
#include <vector>

namespace gradfit {

struct Point2d {
  double x = 0;
  double y = 0;
};

/// The values of a function on a square 2-D grid, and optimization paths projected onto its plane.
struct ContourGrid {
  Point2d min_corner;
  Point2d max_corner;
  std::size_t points_per_axis = 0;
  std::vector<double> values;  ///< `points_per_axis`² values, row-major from `min_corner`.
  std::vector<std::vector<Point2d>> paths;
  bool is_projected = false;  ///< If false, the axes are the model's two parameters.
};

}  // namespace gradfit
