#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "data/scoring.hpp"
#include "gradfit/model.hpp"

namespace gradfit::model {

/// The name and display title of each metric, in display order.
constexpr std::array<std::pair<std::string_view, std::string_view>, 9> metric_titles{
    {{"r2", "R²"},
     {"mse", "MSE"},
     {"mae", "MAE"},
     {"deviance", "mean deviance"},
     {"d2", "D²"},
     {"accuracy", "accuracy"},
     {"log_loss", "log-loss"},
     {"auc", "AUC"},
     {"brier", "Brier score"}}};

/// Computes the reported metrics from the sums in `accumulator`.
Metrics finalize_metrics(MetricAccumulator accumulator, ThreadPool& thread_pool);

}  // namespace gradfit::model
