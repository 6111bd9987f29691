#pragma once

#include <span>

#include "design/factors/value_sample.hpp"
#include "formula/formula.hpp"
#include "gradfit/model.hpp"

namespace gradfit::design {

/// Sets `model.design` to the terms of `formula`, and adds the reference levels that it names to
/// `model.options`. `model.columns` must be complete, and `samples` has one element per variable.
void build_formula_design(const formula::Formula& formula, std::span<const ValueSample> samples,
                          Model& model);

}  // namespace gradfit::design
