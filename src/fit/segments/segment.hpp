#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "data/target_stats.hpp"
#include "design/encode.hpp"
#include "design/input_warnings.hpp"
#include "table/columns/parse_plan.hpp"
#include "table/sparse_columns.hpp"

namespace gradfit::model {

/// How to parse the cells of a segment.
struct ParseSpec {
  Options options;
  table::ParsePlan plan = {};
  /// The indices that become features, if the table is LIBSVM.
  std::optional<std::vector<std::int32_t>> libsvm_indices = {};
};

/// How to encode a segment as arrays.
struct EncodingSpec {
  ParseSpec parsing;
  std::vector<Column> columns;
  DesignInfo design;
};

/// Lookup tables of a model that outlive a segment. A segment builds any that are absent.
struct EncodingLookups {
  std::span<const table::LevelIndex> level_indices = {};      ///< One per categorical column.
  const table::FeatureIndexMap* feature_index_map = nullptr;  ///< Replaces `libsvm_indices`.
  std::shared_ptr<const CodedColumns> coded_columns = {};
};

/// The arrays that are computed from the cells of a segment.
struct SegmentRows {
  [[nodiscard]] Data get_data() const {
    return {features.x, targets.y, targets.weights, targets.offsets};
  }

  table::Targets targets;
  design::FeatureMatrix features;  ///< Has only a row count until the segment is encoded.
  std::unique_ptr<RowAssignment> assignment;
};

/// Consecutive rows of a table, in memory. Each step converts the cells in place and caches its
/// result, so all calls on one object must pass equal arguments.
class Segment {
 public:
  Segment(table::Table table, std::size_t index, ThreadPool& thread_pool)
      : table(std::move(table)), index(index), thread_pool(thread_pool) {}

  /// Sets the value of each cell. Returns the columns with their units and date orders.
  const std::vector<Column>& resolve_values(const ParseSpec& parsing);
  /// Calls `resolve_values`, drops the unusable rows, which may be all, and sets `rows.targets`.
  const table::Targets& extract_targets(const ParseSpec& parsing);
  /// Calls `extract_targets`, replaces the cells with `rows.features`, and returns the warnings
  /// about the inputs unless they are for a fit. `parsing` replaces that of `encoding`. It can be
  /// called only once.
  design::InputWarnings encode_features(const ParseSpec& parsing, const EncodingSpec& encoding,
                                        const EncodingLookups& lookups = {});
  design::InputWarnings encode_features(const EncodingSpec& encoding) {
    return encode_features(encoding.parsing, encoding);
  }
  /// Returns `rows` with their splits. Call `extract_targets` first.
  const SplitRows& assign_rows(const BatchSplitter& splitter);

  table::Table table;
  std::size_t index;
  ThreadPool& thread_pool;
  SegmentRows rows;

 private:
  std::optional<std::vector<Column>> columns_;
  bool has_targets_ = false;
};

}  // namespace gradfit::model
