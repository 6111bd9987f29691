#pragma once

#include "fit/fit_plan.hpp"

namespace gradfit::model {

/// Sets the penalty groups and omitted levels of a `plan` whose design has smooth terms. Throws
/// `Error` if its options do not allow estimating their smoothness. `shrinks_other_terms` is the
/// result of `needs_shrinkage`.
void plan_smooth_fit(bool shrinks_other_terms, FitPlan& plan);

}  // namespace gradfit::model
