#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "data/data_source.hpp"
#include "data/metric_evaluation.hpp"
#include "distributed/archive.hpp"
#include "fit/segments/variable_scan.hpp"
#include "fit/splits/group_counts.hpp"
#include "fit/splits/key_histogram.hpp"
#include "fit/tables/prediction_plan.hpp"
#include "reduction/operations/column_stats.hpp"
#include "reduction/operations/hessian_product.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/operations/max_row_norm.hpp"
#include "reduction/operations/row_sampling.hpp"
#include "reduction/operations/saturated_log_likelihood.hpp"
#include "reduction/operations/separation_counts.hpp"
#include "reduction/operations/trimmed_loss.hpp"

namespace gradfit::archive {

void serialize(Archive& archive, Options& options);
void serialize(Archive& archive, table::Dictionary& dictionary);
/// A cache in a back end's memory is never sent.
inline void serialize(Archive& /*archive*/, BackendArray& /*array*/) {}

}  // namespace gradfit::archive

/// The messages between the client and the cluster's workers.
namespace gradfit::distributed {

/// The row reductions that can run on a cluster.
using RowReduction = std::variant<TargetStats, ColumnStats, RowSampling, LossEvaluation,
                                  HessianProduct, SeparationCounts, SaturatedLogLikelihood,
                                  TrimmedLoss, MaxRowNorm, MetricEvaluation>;

/// Requests a reduction over a partition of arrays, whose rows `splitter` assigns to splits.
struct ArrayRequest {
  std::size_t feature_count = 0;
  BatchSplitter splitter;
  BatchFilter filter;
  RowReduction reduction;
  bool has_split_ids = false;  ///< Whether `EncodedTable::split_ids` gives the splits instead.
  /// Only if some features are computed. A partition's matrix then has the numbers of a
  /// `CodedStorage`, followed by its codes.
  std::optional<CodedColumns> coded_columns = {};
};

/// How a worker reads its partition of a table. Workers are stateless, so every table request
/// includes it.
struct PartitionReadSpec {
  Options options;
  bool is_for_model = false;
  std::vector<Column> columns = {};
  bool is_weight_optional = false;
  bool has_na_class = false;
};

using TableReduction = std::variant<model::TypeScan, model::FormatScan, model::TargetScan,
                                    model::EncoderStatsScan, model::ValueScan, model::VariableScan,
                                    model::ScoringScan, model::GroupScan, model::KeyHistogramScan>;

/// Requests a reduction over a partition of a table.
struct TableRequest {
  PartitionReadSpec read_spec;
  TableReduction reduction;
};

/// Requests that a partition of a table be encoded as arrays.
struct EncodingRequest {
  PartitionReadSpec read_spec;
  model::EncodingSpec encoding;
  KeyIntervals key_intervals = {};
};

using Message = std::variant<ArrayRequest, TableRequest, EncodingRequest>;

/// Reads or writes the gradfit version. Throws `Error` if it reads another one.
void serialize_version(archive::Archive& archive);

/// Serializes the gradfit version, followed by `message`.
template <class Value>
std::string serialize_message(Value message) {
  archive::Archive archive;
  serialize_version(archive);
  archive(message);
  return std::move(archive).take_bytes();
}

/// A deserialized `Value`, which must be the type that was serialized.
template <class Value = Message>
struct Received {
  /// Throws `Error` if `bytes` is malformed or comes from another version of gradfit.
  explicit Received(std::string_view bytes) : archive(bytes) {
    serialize_version(archive);
    archive(value);
  }

  archive::Archive archive;  ///< Owns what `value` borrows.
  Value value;
};

}  // namespace gradfit::distributed
