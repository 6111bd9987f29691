#pragma once

#include <string>
#include <vector>

#include "gradfit/model.hpp"
#include "model/summary/text_table.hpp"

/// The sections of the summary, most of which the HTML report also shows. The first line of a table
/// is its header; a table that does not apply has no lines.
namespace gradfit::model {

/// Returns (title, text) pairs for the model, method, penalty, status and notes.
std::vector<Line> make_overview_lines(const Model& model);
/// Returns the training and test metrics.
std::vector<Line> make_metric_lines(const Model& model);
/// Returns the confusion matrix of the test rows, or of the training rows if there are none.
std::vector<Line> make_confusion_lines(const Model& model);
/// Returns the degrees of freedom, dispersion, deviance, log-likelihood and AIC.
std::vector<Line> make_likelihood_lines(const Model& model);
/// Returns a sentence that lists the terms without a finite estimate. Requires `model.statistics`.
std::string describe_infinite_terms(const Model& model);
/// Returns the intercept and the first `max_count` coefficients of each equation, with their
/// statistics.
std::vector<Line> make_estimate_lines(const Model& model, std::size_t max_count);

/// Formats the summary's coefficient table: numeric terms first, then each category's levels
/// relative to its reference level. `max_count` is the coefficient limit of `summary`.
std::string format_coefficients(const Model& model, std::size_t max_count);

}  // namespace gradfit::model
