#pragma once

#include <string>
#include <vector>

#include "core/thread_pool.hpp"
#include "data/data_source.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Returns the names of the columns that alone predict the target almost perfectly, in a sample of
/// the training `rows`. `model` must have its training metrics.
std::vector<std::string> find_leaking_columns(const Model& model, DataSource& rows,
                                              ThreadPool& thread_pool);

}  // namespace gradfit::model
