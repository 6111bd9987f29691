#pragma once

#include <optional>
#include <string>

#include "gradfit/model.hpp"

namespace gradfit {

/// The function of a classifier's margins that the output `probabilities` contains.
enum class OnnxScores {
  automatic,       ///< `Predictions::probabilities`. The output is omitted if the loss has none.
  margins,         ///< The margins themselves; for two classes, −margin and margin.
  one_vs_rest,     ///< The logistic function of each margin, normalized to sum to 1.
  modified_huber,  ///< 1 + each margin clipped to [−1, 1], normalized to sum to 1.
};

/// The options of `to_onnx`.
struct OnnxOptions {
  /// For a model without `Model::columns`, whether its features are the columns of one input `X`,
  /// in order. Default: `X` if their names are x0, x1, … or indices, as in a LIBSVM file.
  std::optional<bool> has_matrix_input = {};
  OnnxScores scores = OnnxScores::automatic;
  /// Whether `prediction` is a string tensor even if all labels are numbers or booleans.
  bool has_string_labels = false;
};

/// Returns the bytes of an ONNX model that predicts from the raw columns; see docs/export.md.
///
/// It has one input of shape [N] for each used column, under the column's name: string for a
/// category, and otherwise double. The outputs are `prediction` and, for a classifier,
/// `probabilities`.
///
/// Throws `Error` if an input name is empty or duplicated, a name or label contains a NUL
/// character, or the result would exceed the 2 GB limit of the format.
std::string to_onnx(const Model& model, const OnnxOptions& options = {});

}  // namespace gradfit
