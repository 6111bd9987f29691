#include <utility>

#include "core/fail.hpp"
#include "data/data_source.hpp"
#include "distributed/remote_reduction.hpp"
#include "fit/fit.hpp"
#include "fit/tables/fit_table.hpp"
#include "fit/tables/predict_table.hpp"
#include "gradfit/cluster.hpp"
#include "options/options.hpp"
#include "table/columns/missing_cells.hpp"

namespace gradfit {
namespace {

/// Array partitions on a cluster. Each reduction is one round trip to the workers.
class ClusterSource final : public DataSource {
 public:
  ClusterSource(Cluster& cluster, std::size_t feature_count, BatchSplitter splitter,
                std::optional<CodedColumns> coded_columns = {})
      : DataSource(!splitter.split_plan.class_values.empty()),
        cluster_(cluster),
        feature_count_(feature_count),
        splitter_(std::move(splitter)),
        // The workers have applied the intervals, which would make every request large.
        has_split_ids_(!std::exchange(splitter_.split_plan.key_intervals, {}).split_ids.empty()),
        coded_columns_(std::move(coded_columns)) {}

  std::any reduce_batches(const AnyRowReduction& reduction, const BatchFilter& filter,
                          ThreadPool& thread_pool) override {
    thread_pool.check_interrupt();
    return distributed::request_reduction<distributed::RowReduction>(
        reduction, [&](distributed::RowReduction listed_reduction) {
          return cluster_.ask_arrays(
              distributed::serialize_message<distributed::Message>(distributed::ArrayRequest{
                  feature_count_, splitter_, filter, std::move(listed_reduction), has_split_ids_,
                  coded_columns_}));
        });
  }

 private:
  Cluster& cluster_;
  std::size_t feature_count_;
  BatchSplitter splitter_;
  bool has_split_ids_;
  std::optional<CodedColumns> coded_columns_;  ///< As in `ArrayRequest`.
};

/// A table whose segments are the partitions on a cluster.
class ClusterTable : public model::SegmentedTable {
 public:
  ClusterTable(Cluster& cluster, distributed::PartitionReadSpec read_spec, ThreadPool& thread_pool)
      : SegmentedTable(thread_pool), cluster_(cluster), read_spec_(std::move(read_spec)) {}

  std::unique_ptr<DataSource> encode_rows(const model::EncodingSpec& encoding,
                                          const BatchSplitter& splitter,
                                          std::size_t feature_count) override {
    cluster_.encode_tables(distributed::serialize_message<distributed::Message>(
        distributed::EncodingRequest{read_spec_, encoding, splitter.split_plan.key_intervals}));
    const auto columns = design::make_coded_columns(encoding.design, encoding.columns);
    return std::make_unique<ClusterSource>(
        cluster_, feature_count, splitter,
        columns && !columns->products.empty() ? std::optional(*columns) : std::nullopt);
  }

 private:
  std::any reduce_segments(const AnyReduction<model::Segment>& reduction) override {
    thread_pool.check_interrupt();
    return distributed::request_reduction<distributed::TableReduction>(
        reduction, [&](distributed::TableReduction listed_reduction) {
          return cluster_.ask_tables(distributed::serialize_message<distributed::Message>(
              distributed::TableRequest{read_spec_, std::move(listed_reduction)}));
        });
  }

  Cluster& cluster_;
  distributed::PartitionReadSpec read_spec_;
};

void check_cluster_options(const Options& options) {
  if (is_stochastic(options)) throw_sgd_unsupported();
  if (options.memory) fail("on a cluster the workers' own limits apply; drop @memory");
}

}  // namespace

Model fit(Cluster& cluster, std::size_t feature_count, const Options& options, Names names,
          const Monitor& monitor) {
  model::check_array_options(options);
  check_cluster_options(options);
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  const TargetSummaries target_summaries =
      ClusterSource(cluster, feature_count, {})
          .reduce(TargetStats{model::make_target_summary_spec(options, names.labels.size())},
                  thread_pool);

  model::FitPlan plan = model::plan_array_fit(target_summaries.compute_total(), feature_count,
                                              options, std::move(names), thread_pool);
  ClusterSource rows(cluster, feature_count, {plan.split_plan, target_summaries});
  return model::fit_arrays(std::move(plan), rows, thread_pool);
}

Model fit_table(Cluster& cluster, const Options& options, const Monitor& monitor) {
  model::check_table_options(options, false);
  check_cluster_options(options);
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  ClusterTable table(cluster, {options}, thread_pool);
  return model::fit_segments(table, options, {}).model;
}

Metrics score_table(const Model& model, Cluster& cluster, const Options& options,
                    const Monitor& monitor) {
  check_cluster_options(options);
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  model::PredictionPlan plan(model, options, true);
  ClusterTable table(cluster,
                     {plan.get_options(), true, plan.encoding.columns, plan.is_weight_optional,
                      table::has_na_label(plan.labels)},
                     thread_pool);
  return model::score_segments(std::move(plan), table);
}

}  // namespace gradfit
