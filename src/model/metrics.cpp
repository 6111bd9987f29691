#include "model/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "loss/loss.hpp"

namespace gradfit {
namespace {

/// Returns 1 − `residual` / `total`, or NaN unless `total` is positive.
double compute_explained_fraction(double residual, double total) {
  return total > 0 ? 1 - residual / total : NAN;
}

/// Returns the macro average of the one-vs-rest AUCs that are defined.
double compute_mean_auc(MetricAccumulator& accumulator, ThreadPool& thread_pool) {
  std::vector<double>& areas = accumulator.auc_values;
  for (AucAccumulator& auc : accumulator.auc_accumulators)
    areas.push_back(auc.compute_auc(thread_pool));
  std::erase_if(areas, [](double area) { return std::isnan(area); });
  if (areas.empty()) return NAN;
  return std::accumulate(areas.begin(), areas.end(), 0.0) / static_cast<double>(areas.size());
}

}  // namespace

Metrics model::finalize_metrics(MetricAccumulator accumulator, ThreadPool& thread_pool) {
  Metrics metrics{accumulator.row_count, {}, {}};
  const loss::Traits traits = loss::get_traits(accumulator.loss_spec);
  if (!traits.is_classification) {
    const double variance =
        accumulator.target.standard_deviation * accumulator.target.standard_deviation;
    metrics.entries = {{"r2", compute_explained_fraction(accumulator.squared_error, variance)},
                       {"mse", accumulator.squared_error},
                       {"mae", accumulator.absolute_error}};
    if (!traits.has_log_link) return metrics;
    metrics.entries.push_back({"deviance", 2 * accumulator.loss});
    metrics.entries.push_back(
        {"d2", compute_explained_fraction(accumulator.loss, accumulator.null_model.loss)});
    return metrics;
  }
  const auto class_count = std::lround(std::sqrt(accumulator.confusion.size()));
  double correct_weight = 0;
  double total_weight = 0;
  for (long k = 0; k < class_count; ++k) {
    const auto first = accumulator.confusion.begin() + k * class_count;
    correct_weight += metrics.confusion.emplace_back(first, first + class_count)[k];
    total_weight += std::accumulate(first, first + class_count, 0.0);
  }

  metrics.entries.push_back({"accuracy", correct_weight / total_weight});
  if (traits.has_probabilities) metrics.entries.push_back({"log_loss", accumulator.loss});
  metrics.entries.push_back({"auc", compute_mean_auc(accumulator, thread_pool)});
  if (traits.has_probabilities) metrics.entries.push_back({"brier", accumulator.squared_error});
  return metrics;
}

double Metrics::operator[](std::string_view name) const {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  if (found == entries.end()) fail("this model has no metric {}", quote(name));
  return found->value;
}

}  // namespace gradfit
