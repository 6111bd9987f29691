#include "fit/fit.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/rows.hpp"
#include "data/data_source.hpp"
#include "fit/device.hpp"
#include "fit/fit_pipeline.hpp"
#include "options/options.hpp"

namespace gradfit {

namespace {

/// `compute_target_summary`, in parallel.
TargetSummary summarize_targets(const Data& data, const TargetSummarySpec& spec,
                                ThreadPool& thread_pool) {
  constexpr double cycles_per_row = 4;
  const RowPartition chunks(data.x.rows, cycles_per_row * static_cast<double>(data.x.rows));
  const auto has_all_rows = [&](std::span<const double> values) {
    return values.empty() || values.size() == data.x.rows;
  };
  if (data.y.size() == data.x.rows && has_all_rows(data.weights) && has_all_rows(data.offsets)) {
    try {
      return thread_pool.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
        return compute_target_summary(slice_rows(data, chunks[chunk]), spec);
      });
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its row index is within a chunk.
    }
  }
  return compute_target_summary(data, spec);
}

}  // namespace

void model::check_array_options(const Options& options) {
  if (options.group) fail("@group names a column of a table; fit a table, or drop it");
  if (options.split_by) fail("@split_by names a column of a table; fit a table, or drop it");
  check_options(options);
  if (!options.features.empty()) fail("@features names columns of a table; drop it");
  if (options.formula) fail("@formula names columns of a table; drop it");
  if (!options.reference.empty()) fail("@reference names a level of a table's category; drop it");
}

model::FitPlan model::plan_array_fit(const TargetSummary& target_summary, std::size_t feature_count,
                                     const Options& options, Names names, ThreadPool& thread_pool) {
  FitPlan plan(target_summary, options, std::move(names.labels));
  std::vector<std::string>& feature_names = plan.model.features = std::move(names.features);
  if (!feature_names.empty() && feature_names.size() != feature_count)
    fail("there are {} feature names for {} columns; give one each", feature_names.size(),
         feature_count);
  if (!feature_names.empty()) return plan;
  constexpr std::size_t cycles_per_name = 32;
  resize_large(feature_names, feature_count);
  thread_pool.for_each_slice(feature_count, cycles_per_name,
                             [&](std::size_t first, std::size_t last) {
                               for (std::size_t j = first; j < last; ++j)
                                 feature_names[j] = std::to_string(j + 1);
                             });
  return plan;
}

Model model::fit_arrays(FitPlan plan, DataSource& rows, ThreadPool& thread_pool) {
  FitPipeline pipeline(std::move(plan), rows, thread_pool);
  const Options& options = pipeline.get_model().options;
  if (options.test_size || options.plots) pipeline.compute_metrics();
  pipeline.store_plot_data();
  return std::move(pipeline).take_model();
}

Model fit(const Data& data, const Options& options, Names names, const Monitor& monitor) {
  model::check_array_options(options);
  model::check_device(options, data.x);
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  check_structure(data.x, thread_pool);
  const TargetSummary target_summary = summarize_targets(
      data, model::make_target_summary_spec(options, names.labels.size()), thread_pool);
  model::FitPlan plan =
      model::plan_array_fit(target_summary, data.x.columns, options, std::move(names), thread_pool);
  std::optional<RowAssignment> assignment;
  // The summary has verified that each target is one of the classes.
  const std::vector<double>& classes = plan.split_plan.class_values;
  if (!plan.split_plan.strata.empty() ||
      !std::ranges::equal(classes, std::views::iota(0UZ, classes.size())))
    assignment.emplace(data, plan.split_plan);
  ResidentSource rows(assignment ? assignment->rows : SplitRows{data});
  return model::fit_arrays(std::move(plan), rows, thread_pool);
}

}  // namespace gradfit
