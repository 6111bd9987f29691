#include "fit/tables/predict_table.hpp"

#include <utility>

#include "backend/cpu/cpu_backend.hpp"
#include "fit/effect_bands.hpp"
#include "fit/penalty_factors.hpp"
#include "fit/segments/local_table.hpp"
#include "fit/segments/variable_scan.hpp"
#include "fit/tables/prepared_model.hpp"
#include "gradfit/files.hpp"
#include "model/metrics.hpp"
#include "model/output/write_csv.hpp"
#include "model/plot_data/plot_data.hpp"
#include "reduction/resident_dataset.hpp"

namespace gradfit {
namespace {

using model::LocalTable;
using model::PredictionPlan;
using model::PreparedModel;
using model::Segment;

}  // namespace

Metrics model::score_segments(PredictionPlan plan, SegmentedTable& table) {
  table.thread_pool.report_progress({Progress::Stage::scoring});
  const table::Schema schema = plan.plan_parsing(table);
  const ScoringScan scan{std::move(plan)};
  auto [targets, accumulator, input_warnings] = table.reduce(scan);
  targets.validate_rows(schema, scan.plan.encoding.parsing.plan);
  Metrics metrics = finalize_metrics(std::move(accumulator), table.thread_pool);
  metrics.notes = scan.plan.make_notes(schema, input_warnings, targets.dropped_rows);
  return metrics;
}

Predictions predict_table(const Model& model, std::span<const Source> data, const Options& options,
                          const Monitor& monitor) {
  return PreparedModel(model, false).predict_all(data, options, monitor);
}

std::vector<std::string> predict_in_batches(const Model& model, std::span<const Source> data,
                                            const Options& options,
                                            const std::function<void(Predictions)>& consume,
                                            const Monitor& monitor) {
  const auto defer_batch = [&](Predictions part, const Segment& /*segment*/) {
    return [&, part = std::move(part)] mutable { consume(std::move(part)); };
  };
  return PreparedModel(model, false).predict_segments(data, options, monitor, defer_batch);
}

std::vector<std::string> write_predictions(const Model& model, std::span<const Source> data,
                                           const Options& options, const TextSink& sink,
                                           const Monitor& monitor, char separator) {
  const auto format_segment = [&](const Predictions& part, const Segment& segment) {
    // The first segment may be the complete table, and no text precedes it, so it is not buffered.
    const bool is_first = segment.index == 0;
    std::string text;
    const TextSink buffer = [&](std::string_view chunk) { text += chunk; };
    model::write_predicted_rows(model, part, is_first, separator, is_first ? sink : buffer,
                                segment.thread_pool);
    return [&, text = std::move(text)] {
      if (!text.empty()) sink(text);
    };
  };
  return PreparedModel(model, false).predict_segments(data, options, monitor, format_segment);
}

Metrics score_table(const Model& model, std::span<const Source> data, const Options& options,
                    const Monitor& monitor) {
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  PredictionPlan plan(model, options, true);
  LocalTable local(data, plan.get_options(), plan.make_read_spec(&model.options), thread_pool);
  return model::score_segments(std::move(plan), local);
}

Model survey_table(const Model& model, std::span<const Source> data, const Options& options,
                   const Monitor& monitor) {
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  PredictionPlan plan(model, options, true);
  LocalTable local(data, plan.get_options(), plan.make_read_spec(&model.options), thread_pool,
                   false);
  const table::Schema schema = plan.plan_parsing(local);
  Segment& segment = *local.get_resident_segment();
  plan.scan_targets(segment).validate_rows(schema, plan.encoding.parsing.plan);
  Model copy = model;
  const std::span<const Column> columns = plan.encoding.columns;
  const model::VariableSample sample =
      model::sample_variables(segment, segment.rows.targets.weights, columns,
                              model::list_effect_variables(plan.encoding.design, columns));
  segment.encode_features(plan.encoding);
  const Data rows = segment.rows.get_data();
  const std::shared_ptr<Survey> plot_data =
      model::compute_plot_data(model, plan.predictor, {rows}, {}, {},
                               model::compute_effective_penalty_factors(model), thread_pool);
  copy.survey = plot_data;
  if (model.design.terms.empty() || !is_success(model.report.status)) return copy;
  ResidentDataset dataset(rows, get_cpu_backend(), thread_pool, model.equations().size());
  plot_data->term_effects = model::compute_effects_with_bands(model, dataset, sample);
  return copy;
}

Predictions predict_file(const Model& model, const std::filesystem::path& data,
                         const Options& options, const Monitor& monitor) {
  return predict_table(model, std::array{Source::file(data)}, options, monitor);
}

Metrics score_file(const Model& model, const std::filesystem::path& data, const Options& options,
                   const Monitor& monitor) {
  return score_table(model, std::array{Source::file(data)}, options, monitor);
}

}  // namespace gradfit
