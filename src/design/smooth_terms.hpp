#pragma once

#include <algorithm>
#include <vector>

#include "design/terms.hpp"

/// Finds the terms that have a factor of `FactorKind::smooth`, and their penalized features.
namespace gradfit::design {

inline bool has_smooth_terms(const DesignInfo& design) {
  return std::ranges::any_of(design.terms,
                             [&](const Term& term) { return is_smooth(design, term); });
}

/// Returns, for each feature, whether it includes a nonlinear function of a smooth factor.
inline std::vector<bool> mark_nonlinear_features(const Model& model) {
  const DesignInfo& design = model.design;
  std::vector<bool> is_nonlinear(model.features.size());
  for (const Term& term : design.terms) {
    if (!is_smooth(design, term)) continue;
    for_each_feature(
        term, get_term_shape(design, term, model.columns),
        [&](std::size_t j, std::span<const std::size_t> indices) {
          for (std::size_t axis = 0; axis < indices.size(); ++axis) {
            if (design.factors[term.factors[axis]].kind == FactorKind::smooth && indices[axis] > 0)
              is_nonlinear[j] = true;
          }
        });
  }
  return is_nonlinear;
}

}  // namespace gradfit::design
