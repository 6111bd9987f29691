#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "data/data_source.hpp"
#include "data/scoring.hpp"
#include "gradfit/model.hpp"
#include "model/plot_data/term_effects.hpp"
#include "solver/contours/path_profile.hpp"

namespace gradfit {

/// The plot data of a model: samples of its rows, which are no longer available when plots are
/// drawn.
struct Survey {
  /// All the rows of a split, or a weighted sample that represents them.
  struct SampledRows {
    std::size_t population_size = 0;  ///< The number of rows represented.
    std::size_t outlier_count = 0;  ///< The trailing rows with the largest residuals, at weight 0.
    std::vector<double> y;
    std::vector<double> weights;
    std::vector<double> margins;  ///< Row-major, including offsets.
    std::vector<double> x;        ///< Row-major values of `plotted_features`; NaN if missing.
  };

  SampledRows train;
  std::optional<SampledRows> test;
  /// The feature indices if there are one or two, not counting missing indicators, and each is a
  /// column as it is; otherwise empty.
  std::vector<std::size_t> plotted_features;
  std::vector<ColumnSummary> columns;
  std::optional<solver::PathProfile> path;
  model::TermEffects term_effects;  ///< Empty unless the rows were a table.
};

namespace model {

/// Samples `train` and `test`, whose class targets must be class indices, and evaluates the
/// optimization path. If `columns` is empty, it is computed from `train`, which then need not be
/// the fitted rows. `penalty_factors` is as in `ObjectiveSpec`. An array model
/// with such factors gets its path only on the fitted rows.
std::shared_ptr<Survey> compute_plot_data(const Model& model, const Predictor& predictor,
                                          const RowSample& train,
                                          const std::optional<RowSample>& test,
                                          std::vector<ColumnSummary> columns,
                                          std::span<const double> penalty_factors,
                                          ThreadPool& thread_pool);

}  // namespace model
}  // namespace gradfit
