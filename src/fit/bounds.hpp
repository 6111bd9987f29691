#pragma once

#include <vector>

#include "core/interval.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// Returns one coefficient interval per feature, from the options `lower`, `upper` and `positive`.
/// Empty if no bound is set.
std::vector<Interval> parse_bounds(const Model& model);

}  // namespace gradfit::model
