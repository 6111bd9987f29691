#pragma once

#include "gradfit/files.hpp"

/// Writes coefficients as JSON, one line per feature.
namespace gradfit::model {

/// Writes the model file's layout: per feature, an array of its name and its coefficient in each
/// equation.
void write_coefficient_lists(const Model& model, const TextSink& sink);

/// Writes the JSON summary's layout: an object keyed by feature name, nested under the label for
/// more than two classes.
void write_coefficient_objects(const Model& model, const TextSink& sink);

}  // namespace gradfit::model
