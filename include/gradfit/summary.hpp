#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "gradfit/diagnostic.hpp"
#include "gradfit/metrics.hpp"
#include "gradfit/model.hpp"

namespace gradfit {

/// Returns a human-readable summary of the status, columns, metrics and coefficients, to be printed
/// through `escape_for_terminal`. Levels are shown relative to their reference level.
///
/// `max_coefficient_count` limits the length. Of more numeric features, only those with the largest
/// absolute coefficients are listed. A category with more than a third as many levels is condensed
/// to one line, as are later categories once the list is long.
std::string summary(const Model& model, std::size_t max_coefficient_count = 30);
/// Returns a human-readable table of `metrics`, which must have been computed with `model`.
std::string summary(const Metrics& metrics, const Model& model);

/// Returns the summary's notes on dropped rows, unused columns and likely target leakage.
std::vector<std::string> reading_notes(const Model& model);
/// Returns the same notes as `reading_notes`, in the same order, with options as identifiers.
std::vector<Diagnostic> make_reading_diagnostics(const Model& model);

/// Returns the summary of `model` as one JSON object. To save a model, use `Model::to_json`.
std::string summary_json(const Model& model);
/// Returns `metrics` as one JSON object.
std::string summary_json(const Metrics& metrics);

}  // namespace gradfit
