#pragma once

#include "fit/fit_plan.hpp"
#include "fit/segments/segmented_table.hpp"

namespace gradfit::model {

/// If `schema` has a column for `group` or `split_by`, sets the splits of `plan`, its training row
/// count and present classes, and the model's fold count and split description. Throws `Error` if
/// the column has too few distinct values.
void plan_key_splits(SegmentedTable& table, const table::Schema& schema, const ParseSpec& parsing,
                     FitPlan& plan);

}  // namespace gradfit::model
