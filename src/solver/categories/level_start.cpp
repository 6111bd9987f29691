#include "solver/categories/level_start.hpp"

#include <algorithm>
#include <cmath>

namespace gradfit::solver {

StartPoint fit_level_means(Objective& objective, StartPoint start) {
  const Parameterization& parameterization = objective.get_parameterization();
  const LevelRange levels = std::ranges::max(parameterization.categories, {}, &LevelRange::count);
  const Evaluation point = objective.evaluate(
      start.theta, {.point = {.curvature = CurvatureKind::expected}, .computes_diagonal = true});
  for (auto j = static_cast<Index>(levels.first);
       j < static_cast<Index>(levels.first + levels.count); ++j) {
    const double scale = parameterization.scaling.scale[j];
    const double row_count =
        parameterization.density[j] * static_cast<double>(objective.get_shape().row_count);
    // One more row at the current mean keeps the effect finite if every target is 0.
    const double shrinkage = row_count / (row_count + 1);
    const double step =
        -shrinkage * scale * point.gradient[j] / (point.sums.diagonal[j] + parameterization.l2[j]);
    if (std::isfinite(step)) start.theta[j] += std::log1p(std::max(step, -shrinkage)) / scale;
  }
  return start;
}

}  // namespace gradfit::solver
