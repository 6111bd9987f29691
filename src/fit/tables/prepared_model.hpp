#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "fit/tables/prediction_plan.hpp"
#include "gradfit/source.hpp"

namespace gradfit::model {

/// The state of a model that all of its table predictions share. Its const member functions may be
/// called concurrently.
class PreparedModel {
 public:
  /// An action that is run in row order.
  using OrderedAction = std::function<void()>;
  /// Is called in parallel with the predictions of each segment.
  using SegmentHandler = std::function<OrderedAction(Predictions, const Segment&)>;

  /// With `is_reused`, the first call on few rows builds every lookup table, so that an unseen
  /// level cannot delay a later one. Otherwise a table is built when a cell needs it.
  PreparedModel(const Model& model, bool is_reused);

  /// Passes the predictions of each segment of `sources` to `handle_segment`. Returns the notes.
  std::vector<std::string> predict_segments(std::span<const Source> sources, const Options& options,
                                            const Monitor& monitor,
                                            const SegmentHandler& handle_segment) const;
  /// Returns the concatenated predictions of all segments.
  [[nodiscard]] Predictions predict_all(std::span<const Source> sources, const Options& options,
                                        const Monitor& monitor) const;

 private:
  /// Returns the lookup tables for the table of `types`. Throws `Error` if that is LIBSVM, and the
  /// model's features are not.
  EncodingLookups get_lookups(const TypeScan::Result& types) const;

  Options fit_options_;
  PredictionPlan plan_;
  bool is_reused_;
  std::vector<table::LevelIndex> level_indices_;  ///< They refer to the columns of `plan_`.
  std::shared_ptr<const CodedColumns> coded_columns_;
  mutable std::mutex feature_index_mutex_;
  mutable std::unique_ptr<const table::FeatureIndexMap> feature_index_map_;
};

}  // namespace gradfit::model
