#pragma once

#include <span>
#include <string>

#include "export/export_model.hpp"
#include "export/onnx/graph.hpp"

namespace gradfit::exporting::onnx {

/// Returns the contributions of `export_model.products` to the margins, each of which broadcasts to
/// [N, equations]. `column_values` has shape [N] for each column: the level indices of a category,
/// or else the result of `add_numeric_values`.
Strings add_product_terms(Graph& graph, const ExportModel& export_model,
                          std::span<const std::string> column_values);

}  // namespace gradfit::exporting::onnx
