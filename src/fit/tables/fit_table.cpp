#include "fit/tables/fit_table.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "design/categories.hpp"
#include "design/smooth_terms.hpp"
#include "fit/bounds.hpp"
#include "fit/default_shrinkage.hpp"
#include "fit/device.hpp"
#include "fit/fit_pipeline.hpp"
#include "fit/penalty_factors.hpp"
#include "fit/segments/local_table.hpp"
#include "fit/segments/variable_scan.hpp"
#include "fit/smooth_plan.hpp"
#include "fit/splits/key_splits.hpp"
#include "fit/tables/file_context.hpp"
#include "fit/tables/leakage.hpp"
#include "fit/tables/learn_design.hpp"
#include "fit/tables/predict_table.hpp"
#include "gradfit/fit.hpp"
#include "loss/loss.hpp"
#include "model/classes.hpp"
#include "options/options.hpp"

namespace gradfit {
namespace model {
namespace {

using table::Schema;
using table::TargetKind;

TargetKind get_target_kind(const Options& options) {
  if (!options.loss) return TargetKind::numbers_or_labels;
  return loss::get_traits(options).is_classification ? TargetKind::classes : TargetKind::numbers;
}

/// Returns `options` with the column names exactly as in the file, so that prediction can find
/// them, and with the detected sentinels added to `missing`.
Options resolve_column_options(Options options, const Schema& schema,
                               const table::ParsePlan& parse_plan) {
  if (schema.feature_field_count == 0) return options;  // LIBSVM has no names.
  options.target = schema.fields[schema.target.value()].name;
  if (schema.weight) options.weight = schema.fields[*schema.weight].name;
  if (schema.offset) options.offset = schema.fields[*schema.offset].name;
  if (schema.exposure) options.exposure = schema.fields[*schema.exposure].name;
  if (schema.formula && schema.formula->has_intercept) {
    if (options.intercept && options.intercept != schema.formula->has_intercept)
      fail("@intercept contradicts the 0 or 1 in the formula; drop one");
    options.intercept = schema.formula->has_intercept;
  }
  options.standardize = options.standardize.value_or(true);
  options.ignore.append_range(schema.unselected_columns);
  for (const table::Sentinel& sentinel : parse_plan.sentinels)
    options.missing.push_back(schema.fields[sentinel.field].name + '=' + sentinel.format_value());
  return options;
}

/// Removes the columns that are both empty and unnamed, such as the padding of a spreadsheet.
void drop_blank_columns(const Schema& schema, Model& model) {
  std::vector<bool> is_blank;
  for (const auto& [column, field] : std::views::zip(model.columns, schema.fields))
    is_blank.push_back(column.kind == ColumnKind::empty && field.is_unnamed);
  if (std::ranges::contains(is_blank, true))
    design::remove_columns(is_blank, model.columns, model.design);
}

/// Whether `formula` names each of its terms. It is then fitted as written, without a default
/// penalty.
bool is_explicit_formula(const formula::Formula& formula) {
  return std::ranges::none_of(formula.variables, &formula::Variable::is_implicit);
}

/// Sets the columns, features, penalty groups and omitted levels of `plan` from the training rows.
void fit_encoder(SegmentedTable& table, const Schema& schema, const ParseSpec& parsing,
                 const BatchSplitter& splitter, FitPlan& plan) {
  Model& model = plan.model;
  const design::EncoderStats encoder_stats =
      parsing.libsvm_indices ? design::EncoderStats()
                             : table.reduce(EncoderStatsScan{parsing, splitter});
  const std::size_t min_level_row_count =
      apply_encoder_stats(schema, encoder_stats, model.columns, table.thread_pool);
  learn_design(table, schema, {parsing, splitter, {}}, model);
  if (schema.formula && is_explicit_formula(*schema.formula) &&
      std::exchange(plan.has_default_l2, false))
    model.options.l2 = 0;
  for (const auto& [field_index, formats] : encoder_stats.offset_formats) {
    if (!formats.entries.empty())
      model.offset_format_examples[schema.fields[field_index].name] = formats.list_texts();
  }
  const bool shrinks_terms = needs_shrinkage(plan, min_level_row_count);
  if (design::has_smooth_terms(model.design))
    return with_file_context(schema, [&] { plan_smooth_fit(shrinks_terms, plan); });
  if (shrinks_terms) plan_penalty_groups(true, plan);
  plan.omitted_levels = with_file_context(schema, [&] {
    return design::choose_omitted_levels(model, parse_bounds(model),
                                         compute_effective_penalty_factors(model));
  });
}

/// Scores the model of `pipeline` on `sources`, and stores the plot data. `options` are those of
/// the fit.
void score_test_sources(FitPipeline& pipeline, std::span<const Source> sources, Options options,
                        const VariableSample& sample, ThreadPool& thread_pool) {
  options.weight.reset();  // The model's weight column then applies, if the file has it.
  options.sheet.reset();
  Model& model = pipeline.get_model();
  PredictionPlan plan(model, options, true);
  LocalTable test(sources, plan.get_options(), plan.make_read_spec(&model.options), thread_pool);
  model.test = score_segments(std::move(plan), test);
  const Segment* segment = test.get_resident_segment();
  pipeline.store_plot_data(sample, segment != nullptr
                                       ? std::optional(RowSample{segment->rows.get_data()})
                                       : std::nullopt);
}

}  // namespace

void check_table_options(const Options& options, bool has_test) {
  check_options(options);
  if (has_test && options.test_size) fail("@test and @test_size both give held-out rows; drop one");
  if (options.formula && !options.features.empty())
    fail("@formula and @features both choose the columns; drop one");
  if (options.formula)
    formula::parse_syntax(*options.formula);  // Fails before a large file is read.
  if (!options.keep.empty()) fail("@keep is for predicting; drop it");
}

FileFit fit_segments(SegmentedTable& table, const Options& requested,
                     std::span<const Source> test) {
  ThreadPool& thread_pool = table.thread_pool;
  thread_pool.report_progress({Progress::Stage::encoding});
  ParseSpec parsing{requested};
  const TypeScan::Result types = table.plan_fit_parsing(parsing, get_target_kind(requested));
  const Schema& schema = types.schema;
  const Options options = resolve_column_options(requested, schema, parsing.plan);
  // The labels of several segments are checked early, because each summary would list all of them.
  with_file_context(schema, [&] {
    check_class_count(parsing.plan.labels.names.size(), types.row_count, describe_target(options));
  });
  TargetScan::Result targets =
      table.reduce(TargetScan{parsing, make_target_summary_spec(options, 0)});
  const TargetSummary summary = targets.validate_rows(schema, parsing.plan);
  FitPlan plan = with_file_context(schema, [&] {
    check_class_count(targets.labels.size(), summary.row_count, describe_target(options));
    return FitPlan(summary, options, std::move(targets.labels));
  });

  plan_key_splits(table, schema, parsing, plan);
  const BatchSplitter splitter(plan.split_plan, targets.summaries);
  plan.model.columns = std::move(targets.columns);
  fit_encoder(table, schema, parsing, splitter, plan);
  const VariableSample sample =
      options.plots && !plan.model.design.terms.empty()
          ? table.reduce(VariableScan{parsing, splitter, plan.model.columns,
                                      list_effect_variables(plan.model.design, plan.model.columns)})
          : VariableSample();
  const std::unique_ptr<DataSource> rows =
      table.encode_rows({std::move(parsing), plan.model.columns, plan.model.design}, splitter,
                        plan.model.features.size());

  const Diagnostic note =
      targets.target_note.parts.empty() ? plan.target_warning : targets.target_note;
  FitPipeline pipeline =
      with_file_context(schema, [&] { return FitPipeline(std::move(plan), *rows, thread_pool); });
  Model& model = pipeline.get_model();
  if (targets.number_style != NumberStyle()) model.number_style = targets.number_style;
  model.report.rows_without_target =
      schema.missing_target_count + targets.dropped_rows.without_target;
  model.report.rows_without_exposure = targets.dropped_rows.without_exposure;
  model.report.incomplete_rows = targets.dropped_rows.incomplete;
  model.report.target_note = to_string(model.report.structured_target_note = note);
  with_file_context(schema, [&] { pipeline.compute_metrics(); });
  const bool has_succeeded = is_success(model.report.status);
  if (has_succeeded) model.report.leaking_columns = find_leaking_columns(model, *rows, thread_pool);
  if (has_succeeded && !test.empty()) {
    score_test_sources(pipeline, test, options, sample, thread_pool);
  } else {
    pipeline.store_plot_data(sample);
  }
  if (has_succeeded) design::finalize_level_effects(model, pipeline.get_omitted_levels());
  drop_blank_columns(schema, model);
  return {std::move(pipeline).take_model(), summary.row_count, schema.format, schema.name};
}

}  // namespace model

FileFit fit_table(std::span<const Source> data, const Options& options,
                  std::span<const Source> test, const Monitor& monitor) {
  model::check_table_options(options, !test.empty());
  model::check_device(options);
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  model::LocalTable local(data, options, {}, thread_pool);
  FileFit fit = fit_segments(local, options, test);
  if (local.get_resident_segment() == nullptr) fit.format += ", streamed";
  local.check_unchanged();
  return fit;
}

FileFit fit_file(const std::filesystem::path& data, const Options& options,
                 const std::optional<std::filesystem::path>& test, const Monitor& monitor) {
  const std::array sources{Source::file(data), Source::file(test.value_or(""))};
  return fit_table({sources.data(), 1}, options, std::span(sources).last(test ? 1 : 0), monitor);
}

}  // namespace gradfit
