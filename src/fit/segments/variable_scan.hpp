#pragma once

#include <span>
#include <vector>

#include "fit/segments/segment.hpp"
#include "model/plot_data/effect_variables.hpp"

namespace gradfit::model {

/// Samples the rows of `segment` whose element of `weights`, unless that is empty, is positive. The
/// fields of `segment` start with `columns`. Its targets must be extracted, and it must not be
/// encoded.
VariableSample sample_variables(const Segment& segment, std::span<const double> weights,
                                std::span<const Column> columns,
                                std::span<const EffectVariable> variables);

/// Collects the `VariableSample` of the training rows.
struct VariableScan {
  using Result = VariableSample;
  Result compute(Segment& segment) const;

  ParseSpec parsing;
  BatchSplitter splitter;
  std::vector<Column> columns;
  std::vector<EffectVariable> variables;
};

}  // namespace gradfit::model
