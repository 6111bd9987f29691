#include "fit/tables/prepared_model.hpp"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "fit/segments/local_table.hpp"
#include "fit/tables/file_context.hpp"
#include "gradfit/table_predictor.hpp"
#include "model/predict.hpp"

namespace gradfit {
namespace model {
namespace {

/// Returns the text of the columns that `--keep` copies to the output.
std::vector<KeptColumn> extract_kept_columns(const table::Table& table) {
  std::vector<KeptColumn> columns;
  for (const std::size_t field_index : table.kept_fields) {
    KeptColumn& column = columns.emplace_back(KeptColumn{table.fields[field_index].name, {}});
    column.cells.reserve(table.row_count);
    for (std::size_t row = 0; row < table.row_count; ++row)
      column.cells.emplace_back(
          table.get_text(table.get_cell_token(table.get_row(row)[field_index])));
  }
  return columns;
}

void append_predictions(Predictions& total, Predictions partial) {
  if (total.values.empty() && total.classes.empty()) return void(total = std::move(partial));
  const auto append = [](auto& to, auto& from) { std::ranges::move(from, std::back_inserter(to)); };
  append(total.values, partial.values);
  append(total.classes, partial.classes);
  append(total.probabilities, partial.probabilities);
  for (std::size_t k = 0; k < partial.kept.size(); ++k)
    append(total.kept[k].cells, partial.kept[k].cells);
}

}  // namespace

PreparedModel::PreparedModel(const Model& model, bool is_reused)
    : fit_options_(model.options),
      plan_(model, {}, false),
      is_reused_(is_reused),
      coded_columns_(design::make_coded_columns(plan_.encoding.design, plan_.encoding.columns)) {
  for (const Column& column : plan_.encoding.columns) {
    if (column.kind == ColumnKind::category) level_indices_.emplace_back(column.levels);
  }
}

EncodingLookups PreparedModel::get_lookups(const TypeScan::Result& types) const {
  // A call on more rows is a batch job, whose total time matters more than its latency.
  constexpr std::size_t max_online_row_count = 100;
  if (is_reused_ && types.row_count <= max_online_row_count)
    std::ranges::for_each(level_indices_, &table::LevelIndex::build_tables);
  if (!types.libsvm_indices) return {level_indices_, nullptr, coded_columns_};
  const std::lock_guard lock(feature_index_mutex_);
  if (!feature_index_map_) {
    const std::vector<std::int32_t> indices =
        table::select_feature_indices({}, {}, plan_.encoding.columns, types.schema.name);
    // An array element per index is then still smaller than the model's `Column` per feature.
    constexpr std::size_t entries_per_feature = 16;
    feature_index_map_ =
        std::make_unique<table::FeatureIndexMap>(indices, entries_per_feature * indices.size());
  }
  return {.feature_index_map = feature_index_map_.get()};
}

std::vector<std::string> PreparedModel::predict_segments(
    std::span<const Source> sources, const Options& options, const Monitor& monitor,
    const SegmentHandler& handle_segment) const {
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  ParseSpec parsing{make_read_options(fit_options_, options)};
  table::ReadSpec read_spec = plan_.make_read_spec(&fit_options_);
  read_spec.is_weight_optional = !options.weight;
  LocalTable local(sources, parsing.options, read_spec, thread_pool);
  Progress progress{Progress::Stage::predicting};
  thread_pool.report_progress(progress);
  const TypeScan::Result types = plan_.scan_table(local, parsing);
  const EncodingLookups lookups = get_lookups(types);

  const auto predict_segment = [&](Segment& segment) {
    std::vector<KeptColumn> kept_columns = extract_kept_columns(segment.table);
    design::InputWarnings segment_warnings =
        segment.encode_features(parsing, plan_.encoding, lookups);
    std::vector<double> margins = plan_.compute_margins(segment);
    Predictions predictions = with_file_context(types.schema, [&] {
      return compute_predictions(plan_.predictor.loss, plan_.labels.size(), std::move(margins),
                                 segment.thread_pool);
    });
    predictions.kept = std::move(kept_columns);
    return std::tuple(handle_segment(std::move(predictions), segment), std::move(segment_warnings),
                      segment.table.row_count);
  };
  design::InputWarnings input_warnings;
  local.for_each_segment(predict_segment, [&](auto&& result) {
    auto& [run_action, segment_warnings, row_count] = result;
    run_action();
    input_warnings.merge(segment_warnings);
    progress.count += static_cast<std::int64_t>(row_count);
    thread_pool.report_progress(progress);
  });
  return plan_.make_notes(types.schema, input_warnings);
}

Predictions PreparedModel::predict_all(std::span<const Source> sources, const Options& options,
                                       const Monitor& monitor) const {
  Predictions total;
  std::vector<std::string> notes = predict_segments(
      sources, options, monitor, [&](Predictions part, const Segment& /*segment*/) {
        return [&, part = std::move(part)] mutable { append_predictions(total, std::move(part)); };
      });
  total.notes = std::move(notes);
  return total;
}

}  // namespace model

struct TablePredictor::Implementation : model::PreparedModel {
  using PreparedModel::PreparedModel;
};

TablePredictor::TablePredictor(const Model& model)
    : implementation_(std::make_shared<Implementation>(model, true)) {}

Predictions TablePredictor::predict(std::span<const Source> data, const Options& options,
                                    const Monitor& monitor) const {
  return implementation_->predict_all(data, options, monitor);
}

}  // namespace gradfit
