#pragma once

#include <span>
#include <string>
#include <string_view>

#include "export/export_model.hpp"
#include "export/sql/features.hpp"
#include "export/sql/query.hpp"

namespace gradfit::exporting::sql {

/// Returns a reference to the argument of `factor`, which is NULL if a step is not finite. No step
/// aborts the query. `features` has references for the columns that it reads.
std::string define_argument(Query& query, const Factor& factor,
                            std::span<const ExportColumn> columns,
                            std::span<const ColumnFeatures> features);

}  // namespace gradfit::exporting::sql
