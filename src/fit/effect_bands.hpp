#pragma once

#include "model/plot_data/term_effects.hpp"
#include "reduction/dataset.hpp"

namespace gradfit::model {

/// Returns the effects of the terms of `model`, with confidence bands from all rows of `train`
/// where its fit has valid ones. `sample` is drawn from those rows. The fit must have succeeded.
TermEffects compute_effects_with_bands(const Model& model, Dataset& train,
                                       const VariableSample& sample);

}  // namespace gradfit::model
