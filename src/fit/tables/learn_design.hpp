#pragma once

#include "fit/segments/segmented_table.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Sets the design and the features of `model`, whose columns are complete. If a formula needs it,
/// adds requests to `scan` and runs it on `table`. Throws `Error` if there are no features.
void learn_design(SegmentedTable& table, const table::Schema& schema, ValueScan scan, Model& model);

}  // namespace gradfit::model
