#pragma once

#include <string>
#include <vector>

#include "export/export_model.hpp"
#include "export/sql/query.hpp"

namespace gradfit::exporting::sql {

/// Returns the SELECT items for the prediction and any class probabilities. `margins` has a
/// reference for each equation. `exposure` is a reference, or empty if the model has none.
std::vector<std::string> list_outputs(Query& query, const std::vector<std::string>& labels,
                                      const ExportModel& export_model,
                                      const std::vector<std::string>& margins,
                                      const std::string& exposure);

}  // namespace gradfit::exporting::sql
