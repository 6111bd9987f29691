#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "core/coded_columns.hpp"
#include "core/thread_pool.hpp"
#include "data/auc_accumulator.hpp"
#include "gradfit/data.hpp"
#include "gradfit/equation.hpp"
#include "loss/loss.hpp"
#include "reduction/shape.hpp"

namespace gradfit {

/// The parts of a model that are needed to compute its metrics.
struct Predictor {
  LossSpec loss = {};
  std::size_t class_count = 0;
  std::vector<Equation> equations;
  /// An unseen level is encoded as a stored 0 in the first feature of its column.
  std::vector<LevelRange> categories = {};
  std::vector<double> unseen_effects = {};  ///< Indexed by category, then by equation.

  /// Returns the margins in row-major order, including the offsets. Does not read `data.y`.
  [[nodiscard]] std::vector<double> compute_margins(const Data& data,
                                                    ThreadPool& thread_pool) const;
};

/// The mean of the coefficients in `levels`. `weights` has one entry for each, or is empty for
/// equal weights.
double compute_mean_effect(const Equation& equation, LevelRange levels,
                           std::span<const double> weights = {});

/// Returns the index of the class with the largest margin. With a single margin, returns 1 if the
/// probability is at least 1/2.
inline std::size_t predict_class(std::span<const double> margins) {
  if (margins.size() == 1) return margins[0] >= 0 ? 1 : 0;
  return std::ranges::max_element(margins) - margins.begin();
}

/// The optimal model with only an intercept and the offsets, for a log link with variance power p.
struct NullModel {
  double rate = 0;  ///< e^intercept
  /// The mean of e^((2 − p) × offset), which weights `rate` when batches are merged.
  double merge_weight = 0;
  double loss = 0;
};

/// Mergeable statistics from which the metrics are computed. The loss and the errors are weighted
/// means.
struct MetricAccumulator {
  LossSpec loss_spec = {};
  std::size_t row_count = 0;
  double total_weight = 0;
  double loss = 0;
  double squared_error = 0;  ///< Of the predicted mean; for softmax, summed over the classes.
  double absolute_error = 0;
  ColumnSummary target = {};
  NullModel null_model = {};           ///< Only for a log link.
  std::vector<double> confusion = {};  ///< Summed weights, by actual and then predicted class.
  /// For the positive class, or for each of three or more classes. `auc_values` is set if all rows
  /// were scored at once, and `auc_accumulators` otherwise.
  std::vector<double> auc_values = {};
  std::vector<AucAccumulator> auc_accumulators = {};

  void merge(const MetricAccumulator& other);
};

/// Computes the metric statistics of `margins`. For a classifier, `data.y` holds class indices.
/// Does not read `data.x`. The result can be merged only if `has_all_rows` is false.
MetricAccumulator score_rows(const Predictor& predictor, const Data& data,
                             std::span<const double> margins, bool has_all_rows,
                             ThreadPool& thread_pool);

}  // namespace gradfit
