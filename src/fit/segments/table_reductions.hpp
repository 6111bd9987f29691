#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/diagnostic.hpp"
#include "design/encoder_stats.hpp"
#include "design/factors/learn_factor.hpp"
#include "fit/segments/segment.hpp"
#include "table/columns/totals_row.hpp"

/// The reductions over the segments of a table. The merged result equals that of the concatenated
/// table. Only `TypeScan` is computed on a segment that was read with no rows.
namespace gradfit::model {

/// Collects the schema, the row count and the evidence for column type inference.
struct TypeScan {
  struct Result {
    /// Throws `Error` if the column names differ.
    void merge(const Result& other);

    table::Schema schema;  ///< Its fields have no `token_indices`.
    std::size_t row_count = 0;
    std::vector<table::TypeEvidence> type_evidence;
    std::optional<std::vector<std::int32_t>> libsvm_indices;  ///< Those that occur; LIBSVM only.
  };
  Result compute(Segment& segment) const;

  /// If false, there is evidence only for the target, and `libsvm_indices` has no elements.
  bool scans_features = false;
  bool counts_tokens = false;  ///< As in `table::collect_type_evidence`.
};

/// Collects the formats of values. The segment cannot be parsed afterwards.
struct FormatScan {
  using Result = table::FormatEvidence;
  Result compute(Segment& segment) const {
    return collect_format_evidence(segment.table, parsing.options, parsing.plan);
  }

  ParseSpec parsing;
};

/// Parses the cells, and validates and summarizes the targets.
struct TargetScan {
  struct Result {
    void merge(Result other);
    /// Returns the summary of all rows. Throws `Error` for the first of these: a totals row,
    /// `error`, no remaining row, and an invalid total weight.
    TargetSummary validate_rows(const table::Schema& schema, const table::ParsePlan& plan) const;

    TargetSummaries summaries;
    std::vector<Column> columns;  ///< One per feature field, with its unit and date order.
    std::vector<std::string> labels;
    Diagnostic target_note;
    std::optional<NumberStyle> number_style;
    DroppedRows dropped_rows;
    table::TotalsEvidence totals_evidence;
    /// The first error in a row. It is deferred because a totals row can be its cause.
    std::optional<Diagnostic> error;
  };
  Result compute(Segment& segment) const { return scan_targets(segment, parsing, summary_spec); }
  /// Computes the result from borrowed arguments.
  static Result scan_targets(Segment& segment, const ParseSpec& parsing,
                             TargetSummarySpec summary_spec);

  ParseSpec parsing;
  TargetSummarySpec summary_spec;  ///< In a fit, the target determines its `label_count`.
};

/// Collects the statistics of the feature fields over the training rows.
struct EncoderStatsScan {
  using Result = design::EncoderStats;
  Result compute(Segment& segment) const;

  ParseSpec parsing;
  BatchSplitter splitter;
};

/// Collects the training values that the variables of a formula learn from.
struct ValueScan {
  struct Result {
    void merge(const Result& other);

    std::vector<design::ValueSample> samples;  ///< One per request. Empty if there are no rows.
  };
  Result compute(Segment& segment) const;

  ParseSpec parsing;
  BatchSplitter splitter;
  std::vector<design::SampleRequest> requests;
};

}  // namespace gradfit::model
