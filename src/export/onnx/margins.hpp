#pragma once

#include <optional>
#include <string>

#include "export/export_model.hpp"
#include "export/onnx/graph.hpp"

namespace gradfit::exporting::onnx {

/// Returns the index of each feature among the columns of the matrix input. The result is empty if
/// each feature has its own input. `has_matrix_input` is as in `OnnxOptions`.
Integers list_matrix_indices(const Model& model, std::optional<bool> has_matrix_input);

/// Returns the names of the inputs that `add_margins` declares.
Strings list_input_names(const ExportModel& export_model, const Integers& matrix_indices);

/// Declares the inputs, and returns the margins with shape [N, equations]. All margins of a row
/// that `predict` would reject are NaN. Without inputs, N is 1.
std::string add_margins(Graph& graph, const Model& model, const ExportModel& export_model,
                        const Integers& matrix_indices);

}  // namespace gradfit::exporting::onnx
