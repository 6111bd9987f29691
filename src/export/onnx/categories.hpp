#pragma once

#include <span>
#include <string>

#include "export/export_model.hpp"
#include "export/onnx/graph.hpp"

namespace gradfit::exporting::onnx {

/// Returns the index into `ExportColumn::effects` of each of the strings `cells`, with shape [N].
/// `missing_entries` is `Options::missing`.
std::string add_level_indices(Graph& graph, const std::string& cells,
                              const ExportColumn& export_column,
                              std::span<const std::string> missing_entries);

}  // namespace gradfit::exporting::onnx
