#pragma once

#include <vector>

#include "data/scoring.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Creates the predictor for rows that were encoded with `model.design`, if it has terms.
Predictor make_predictor(const Model& model);
/// Converts row-major `margins` to predicted values, or to classes and probabilities if
/// `class_count` is positive.
Predictions compute_predictions(const LossSpec& loss_spec, std::size_t class_count,
                                std::vector<double> margins, ThreadPool& thread_pool);

}  // namespace gradfit::model
