#pragma once

#include <any>
#include <memory>

#include "data/data_source.hpp"
#include "fit/segments/table_reductions.hpp"
#include "reduction/reduction.hpp"

namespace gradfit::model {

/// A table that is processed one segment at a time: in memory, from a temporary file or on a
/// cluster. Once the cells are parsed, every later operation must have the same `ParseSpec`.
class SegmentedTable {
 public:
  explicit SegmentedTable(ThreadPool& thread_pool) : thread_pool(thread_pool) {}
  virtual ~SegmentedTable() = default;

  /// Computes `reduction` on every segment and returns the merged result.
  template <Reduction<Segment> R>
  R::Result reduce(const R& reduction) {
    const ErasedReduction<Segment, R> erased(reduction);
    return erased.unwrap(reduce_segments(erased));
  }
  /// Encodes all segments and assigns their rows to splits. The result may refer to this table,
  /// which supports no further operation.
  virtual std::unique_ptr<DataSource> encode_rows(const EncodingSpec& encoding,
                                                  const BatchSplitter& splitter,
                                                  std::size_t feature_count) = 0;
  /// Returns the only segment if the table is in memory, and otherwise null.
  virtual Segment* get_resident_segment() { return nullptr; }

  /// Infers the rest of `parsing` from its options and the cells, and returns the schema and the
  /// row count.
  TypeScan::Result plan_fit_parsing(ParseSpec& parsing, table::TargetKind target_kind);
  /// Sets `parsing.plan` as `ParsePlan::make_for_model` does. Returns the schema and the row count.
  TypeScan::Result plan_model_parsing(ParseSpec& parsing, std::span<const Column> columns,
                                      std::span<const std::size_t> na_label_columns,
                                      std::span<const std::string> labels);

  ThreadPool& thread_pool;

 private:
  virtual std::any reduce_segments(const AnyReduction<Segment>& reduction) = 0;
  /// Runs a `FormatScan` and updates `parsing.plan`, unless no segment depends on the others.
  void resolve_formats(const table::Schema& schema, ParseSpec& parsing);
};

}  // namespace gradfit::model
