#pragma once

#include "solver/objective.hpp"

namespace gradfit::solver {

/// A start point with a Hessian of all rows, which saves a minimizer from summing its first one.
struct KnownHessian {
  ColumnScaling scaling;  ///< The units of the other members.
  Evaluation point;       ///< Without a penalty. Its Hessian is dense, or summed by level.
  Vector hessian_point;   ///< The θ at which that Hessian was summed, near `point.theta`.
};

}  // namespace gradfit::solver
