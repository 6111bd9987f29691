#pragma once

#include <optional>

#include "solver/user_function/user_function.hpp"

namespace gradfit::solver {

/// What the function values around a point show. A zero gradient alone does not prove a minimum: it
/// also occurs at a maximum, on a plateau, at an inflection point and in an ill-conditioned region.
struct ProbeResult {
  /// The lowest point that was reached without an increase of the value. Its gradient is not set.
  std::optional<Point> lower_point;
  bool is_flat = true;  ///< The value increases in no direction.
  bool has_asymptote =
      false;              ///< In some direction the value decreases indefinitely, but negligibly.
  bool has_kink = false;  ///< The function is not differentiable at the point.
};

/// Evaluates `function` around `center` along each axis, random directions and the Newton
/// direction. Only a decrease above `min_decrease` sets `lower_point`.
ProbeResult probe_neighborhood(const UserFunction& function, const Point& center,
                               double min_decrease);

}  // namespace gradfit::solver
