#pragma once

#include <span>
#include <vector>

#include "core/contour_grid.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"
#include "reduction/dataset.hpp"

namespace gradfit::solver {

/// The objective at each recorded iterate, and on a 2-D grid around the path.
struct PathProfile {
  std::vector<std::int64_t> steps;
  std::vector<double> objectives;
  std::vector<double> held_out_losses;  ///< Empty if there are no held-out rows.
  ContourGrid contour_grid;             ///< In the parameterization of gradient descent.
  std::vector<std::size_t>
      free_parameters;        ///< Indices of the parameters that can vary; intercepts are last.
  bool is_estimated = false;  ///< Whether the losses come from a sample of the training rows.
};

/// Evaluates the objective along and around `report.path`. `is_fitted_data` says that `report` was
/// computed on `train`. `held_out` may be null. `penalty_factors` is as in `ObjectiveSpec`.
PathProfile compute_path_profile(const Report& report, Dataset& train, Dataset* held_out,
                                 std::span<const ColumnSummary> columns, const Options& options,
                                 std::span<const double> penalty_factors, bool is_fitted_data);

}  // namespace gradfit::solver
