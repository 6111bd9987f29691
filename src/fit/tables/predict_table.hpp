#pragma once

#include "fit/tables/prediction_plan.hpp"

namespace gradfit::model {

/// Scores the model of `plan` on `table`. A resident segment is encoded afterwards.
Metrics score_segments(PredictionPlan plan, SegmentedTable& table);

}  // namespace gradfit::model
