#pragma once

#include "data/data_source.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Throws `Error` if `options.device` is unavailable, or does not support the solver.
void check_device(const Options& options);
/// Also throws if `x` is on a device that `options` do not select.
void check_device(const Options& options, const Matrix& x);

/// Moves `rows` to the device of `model.options`. Throws `Error` if it does not support them.
void move_to_device(const Model& model, DataSource& rows);

}  // namespace gradfit::model
