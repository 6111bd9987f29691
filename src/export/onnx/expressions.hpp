#pragma once

#include <span>
#include <string>

#include "export/onnx/graph.hpp"
#include "gradfit/design.hpp"

namespace gradfit::exporting::onnx {

/// Returns `expression` with shape [N]. It is NaN where one of its operations is not finite.
/// `column_values` has a tensor of doubles for each column that it reads.
std::string add_expression(Graph& graph, const Expression& expression,
                           std::span<const std::string> column_values);

}  // namespace gradfit::exporting::onnx
