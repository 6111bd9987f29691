#include "solver/contours/contour_grid.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/Geometry>
#include <array>
#include <cmath>

#include "solver/function.hpp"

namespace gradfit::solver {
namespace {

/// An affine plane in parameter space, with orthonormal axes.
struct Plane {
  Vector origin;
  std::array<Vector, 2> axes;
};

/// Returns the plane of the first two `free_parameters`, through the end of `path`.
Plane make_parameter_plane(const Path& path, std::span<const std::size_t> free_parameters) {
  const Index size = std::ssize(path.back());
  Plane plane{as_vector(path.back()), {}};
  for (std::size_t k = 0; k < 2; ++k) {
    plane.axes[k] = Vector::Unit(size, static_cast<Index>(free_parameters[k]));
    plane.origin[static_cast<Index>(free_parameters[k])] = 0;
  }
  return plane;
}

/// Returns the plane of the two principal directions of `path` about its end. If the path is
/// straight, the second axis comes from one of `free_parameters`.
Plane make_principal_plane(const Path& path, std::span<const std::size_t> free_parameters) {
  constexpr std::size_t max_point_count = 64;  // More would not change the plane.
  constexpr double min_axis_norm = 1e-6;
  Plane plane{as_vector(path.back()), {}};
  const std::size_t count = std::min(path.size(), max_point_count);
  DenseMatrix offsets(plane.origin.size(), count);
  for (std::size_t k = 0; k < count; ++k)
    offsets.col(static_cast<Index>(k)) = as_vector(path[k * path.size() / count]) - plane.origin;
  offsets /= std::max(offsets.lpNorm<Eigen::Infinity>(), min_normal);
  const Eigen::SelfAdjointEigenSolver<SquareMatrix> solver(
      SquareMatrix(offsets.transpose() * offsets));
  std::size_t axis_count = 0;
  const auto try_add_axis = [&](Vector axis) {
    if (axis_count == 1) axis -= plane.axes[0].dot(axis) * plane.axes[0];
    if (axis_count == 2 || !(axis.norm() > min_axis_norm)) return;
    // With this sign, the path runs from the upper left towards the origin.
    const double sign = (axis.dot(offsets.col(0)) > 0) == (axis_count == 1) ? 1 : -1;
    plane.axes[axis_count++] = sign * axis.normalized();
  };
  for (std::size_t k = 1; k <= std::min(count, 2UZ); ++k)
    try_add_axis(offsets * solver.eigenvectors().col(static_cast<Index>(count - k)));
  for (std::size_t k = 0; k < free_parameters.size() && axis_count < 2; ++k)
    try_add_axis(Vector::Unit(plane.origin.size(), static_cast<Index>(free_parameters[k])));
  return plane;
}

/// Sets the bounds of `contours` to enclose its paths, with padding around their ends. Both axes
/// have the same scale, so that the path crosses the contours at right angles, unless the bounding
/// box is too elongated and `allows_unequal_scales` is set.
void set_grid_bounds(ContourGrid& contours, bool allows_unequal_scales) {
  constexpr double aspect_ratio = 1.4;  // Of a plot's area.
  constexpr double max_elongation = 30;
  constexpr double relative_rounding_error = 1e-11;
  constexpr double margin = 0.08;
  constexpr double end_padding = 0.3;
  Eigen::AlignedBox2d box;
  for (const auto& path : contours.paths) {
    for (const Point2d point : path) box.extend(Eigen::Vector2d(point.x, point.y));
  }
  const Eigen::Vector2d extent = box.sizes();
  for (const auto& path : contours.paths) {
    const Eigen::Vector2d end(path.back().x, path.back().y);
    box.extend(end + end_padding * extent).extend(end - end_padding * extent);
  }
  Eigen::Vector2d size = (1 + 2 * margin) * box.sizes();
  const double width = std::max(size.x(), aspect_ratio * size.y());
  const bool is_elongated = size.minCoeff() > relative_rounding_error * size.maxCoeff() &&
                            size.maxCoeff() > max_elongation * size.minCoeff();
  if (!is_elongated || !allows_unequal_scales) size = {width, width / aspect_ratio};
  contours.min_corner = {box.center().x() - size.x() / 2, box.center().y() - size.y() / 2};
  contours.max_corner = {box.center().x() + size.x() / 2, box.center().y() + size.y() / 2};
}

/// Returns the matrix that resamples `input_count` evenly spaced values to `output_count`, by cubic
/// Lagrange interpolation of the nearest four.
SquareMatrix make_interpolation_matrix(Index input_count, Index output_count) {
  SquareMatrix weights = SquareMatrix::Zero(output_count, input_count);
  for (Index i = 0; i < output_count; ++i) {
    const double coordinate =
        static_cast<double>(i * (input_count - 1)) / static_cast<double>(output_count - 1);
    const Index first = std::clamp<Index>(static_cast<Index>(coordinate) - 1, 0, input_count - 4);
    for (Index k = first; k < first + 4; ++k) {
      weights(i, k) = 1;
      for (Index other = first; other < first + 4; ++other) {
        if (other != k)
          weights(i, k) *=
              (coordinate - static_cast<double>(other)) / static_cast<double>(k - other);
      }
    }
  }
  return weights;
}

/// Whether `coarse` is so close to a quadratic that a finer grid would not change the plot.
bool is_nearly_quadratic(const SquareMatrix& coarse) {
  constexpr double relative_tolerance = 2e-3;
  const auto compute_max_third_difference = [](const SquareMatrix& grid) {
    const Index count = grid.rows() - 3;
    return (grid.bottomRows(count) - grid.topRows(count) -
            3 * (grid.middleRows(2, count) - grid.middleRows(1, count)))
        .lpNorm<Eigen::Infinity>();
  };
  const double range = coarse.maxCoeff() - coarse.minCoeff();
  return std::max(compute_max_third_difference(coarse),
                  compute_max_third_difference(coarse.transpose())) < relative_tolerance * range;
}

}  // namespace

ContourGrid compute_contour_grid(const std::function<double(std::span<const double>)>& function,
                                 std::span<const Path> paths, const ContourSettings& settings) {
  constexpr Index coarse_point_count = 5;
  constexpr Index output_point_count = 97;  // Cells of a few pixels.
  ContourGrid contours;
  if (settings.free_parameters.size() < 2) return contours;
  contours.is_projected = settings.free_parameters.size() > 2;
  const Plane plane = (contours.is_projected ? make_principal_plane : make_parameter_plane)(
      paths[0], settings.free_parameters);
  for (const Path& path : paths) {
    std::vector<Point2d>& projected_path = contours.paths.emplace_back();
    for (const std::vector<double>& point : path) {
      const Vector offset = as_vector(point) - plane.origin;
      projected_path.push_back({offset.dot(plane.axes[0]), offset.dot(plane.axes[1])});
    }
  }
  set_grid_bounds(contours, settings.allows_unequal_scales && !contours.is_projected);
  const Point2d low = contours.min_corner;
  const Point2d size{contours.max_corner.x - low.x, contours.max_corner.y - low.y};
  if (!std::isnormal(size.x) || !std::isnormal(size.y)) return contours;

  const auto evaluate_grid = [&](Index point_count) -> SquareMatrix {
    return SquareMatrix::NullaryExpr(point_count, point_count, [&](Index i, Index j) {
      const auto last = static_cast<double>(point_count - 1);
      const Vector point = plane.origin +
                           (low.x + size.x * static_cast<double>(i) / last) * plane.axes[0] +
                           (low.y + size.y * static_cast<double>(j) / last) * plane.axes[1];
      return function(as_span(point));
    });
  };
  SquareMatrix grid = evaluate_grid(coarse_point_count);
  if (!is_nearly_quadratic(grid) || settings.max_points_per_axis >= output_point_count)
    grid = evaluate_grid(
        std::min(static_cast<Index>(settings.max_points_per_axis), output_point_count));
  if (grid.rows() < output_point_count && grid.allFinite()) {
    const SquareMatrix weights = make_interpolation_matrix(grid.rows(), output_point_count);
    grid = weights * grid * weights.transpose();
  }
  contours.points_per_axis = grid.rows();
  contours.values.assign(grid.data(), grid.data() + grid.size());
  return contours;
}

}  // namespace gradfit::solver
