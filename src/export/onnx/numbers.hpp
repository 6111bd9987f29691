#pragma once

#include <string>

#include "export/export_model.hpp"
#include "export/onnx/graph.hpp"

namespace gradfit::exporting::onnx {

/// Returns the value of each of the doubles `cells` of a numeric column. It is NaN for a missing
/// value, and infinite for an invalid one.
std::string add_numeric_values(Graph& graph, const std::string& cells,
                               const ExportColumn& export_column);

}  // namespace gradfit::exporting::onnx
