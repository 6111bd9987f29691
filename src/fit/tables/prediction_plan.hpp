#pragma once

#include <string>
#include <vector>

#include "data/scoring.hpp"
#include "fit/segments/segmented_table.hpp"
#include "gradfit/model.hpp"
#include "table/read.hpp"

namespace gradfit::model {

/// Combines the caller's `options` with the column roles and missing-value tokens of `fit_options`.
Options make_read_options(const Options& fit_options, Options options);

/// Everything needed to predict or score the segments of a table.
struct PredictionPlan {
  PredictionPlan() = default;
  PredictionPlan(const Model& model, const Options& requested, bool has_target);

  [[nodiscard]] const Options& get_options() const { return encoding.parsing.options; }
  /// Returns which columns to read. The result refers to `encoding.columns`.
  [[nodiscard]] table::ReadSpec make_read_spec(const Options* fit_options) const;
  /// Scans `table` to complete `encoding.parsing`, and returns its schema.
  table::Schema plan_parsing(SegmentedTable& table);
  /// Scans `table` to set `parsing.plan`. The time does not depend on the number of levels.
  TypeScan::Result scan_table(SegmentedTable& table, ParseSpec& parsing) const;
  /// Validates and summarizes the targets of `segment`.
  TargetScan::Result scan_targets(Segment& segment) const;
  /// Returns the margins of `segment`, which must be encoded.
  [[nodiscard]] std::vector<double> compute_margins(const Segment& segment) const;
  /// Returns notes on dropped rows and on inputs unlike the training data.
  [[nodiscard]] std::vector<std::string> make_notes(const table::Schema& schema,
                                                    const design::InputWarnings& input_warnings,
                                                    DroppedRows dropped = {}) const;

  EncodingSpec encoding;
  bool has_target = false;
  bool is_weight_optional = false;
  std::vector<std::string> labels;
  std::vector<std::size_t> na_label_columns;  ///< See `find_na_label_columns`.
  std::optional<NumberStyle> number_style;
  Predictor predictor;
};

/// The reduction that computes the metrics of a model on a table.
struct ScoringScan {
  struct Result {
    void merge(Result other);

    TargetScan::Result targets;
    MetricAccumulator accumulator = {};
    design::InputWarnings input_warnings = {};
  };
  Result compute(Segment& segment) const;

  PredictionPlan plan;
};

}  // namespace gradfit::model
