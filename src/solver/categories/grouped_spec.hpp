#pragma once

#include <memory>
#include <optional>

#include "solver/objective.hpp"

/// When and how to sum a Hessian by the levels of its categories. This header does not expose the
/// sparse matrices.
namespace gradfit::solver {

/// Returns the spec that sums the Hessian of `objective` by level, with its largest category first.
HessianSpec make_grouped_spec(const Objective& objective);

/// Returns the cycles to sum and factor that Hessian, or `std::nullopt` if there is no category,
/// there are several outputs, or it would be too large.
std::optional<double> estimate_grouped_hessian(const Objective& objective);

/// Whether `estimate_grouped_hessian` is below the cost of the exact dense Hessian, and that is not
/// negligible.
bool is_grouped_hessian_cheaper(const Objective& objective);

/// Moves the results of `make_grouped_spec` out of `sums`. Returns null if there are none, or if
/// they have too many cells.
std::shared_ptr<const GroupedHessian> extract_grouped_hessian(const Objective& objective,
                                                              LossEvaluation::Result& sums);

/// Returns vᵀ H v for each column v of `vectors`, which are in scaled units.
Vector compute_grouped_forms(const GroupedHessian& hessian, const DenseMatrix& vectors,
                             ThreadPool& thread_pool);

}  // namespace gradfit::solver
