#pragma once

#include "core/thread_pool.hpp"
#include "gradfit/files.hpp"

namespace gradfit::model {

/// Like `write_predictions`, for one batch of rows. Writes the header line only if `has_header`.
void write_predicted_rows(const Model& model, const Predictions& predictions, bool has_header,
                          char separator, const TextSink& sink, ThreadPool& thread_pool);

}  // namespace gradfit::model
