#include "fit/tables/prediction_plan.hpp"

#include <utility>

#include "design/terms.hpp"
#include "fit/tables/file_context.hpp"
#include "model/predict.hpp"
#include "model/summary/columns.hpp"
#include "options/options.hpp"
#include "table/columns/missing_cells.hpp"

namespace gradfit::model {

Options make_read_options(const Options& fit_options, Options options) {
  check_decimal(options);
  options.ignore.clear();
  options.categorical.clear();
  options.features.clear();
  options.numeric.clear();
  options.missing.append_range(fit_options.missing);
  if (!options.target) options.target = fit_options.target;
  if (!options.weight) options.weight = fit_options.weight;
  options.formula = fit_options.formula;
  options.offset = fit_options.offset;
  options.exposure = fit_options.exposure;
  return options;
}

namespace {

EncodingSpec make_encoding_spec(const Model& model, const Options& requested) {
  auto [columns, design] = design::UsedColumns::from_model(model);
  return {{make_read_options(model.options, requested)}, std::move(columns), std::move(design)};
}

}  // namespace

PredictionPlan::PredictionPlan(const Model& model, const Options& requested, bool has_target)
    : encoding(make_encoding_spec(model, requested)),
      has_target(has_target),
      is_weight_optional(!requested.weight),
      labels(model.labels),
      na_label_columns(table::find_na_label_columns(encoding.columns)),
      number_style(model.number_style),
      predictor(make_predictor(model)) {}

table::ReadSpec PredictionPlan::make_read_spec(const Options* fit_options) const {
  return {has_target, encoding.columns, is_weight_optional, fit_options,
          has_target && table::has_na_label(labels)};
}

table::Schema PredictionPlan::plan_parsing(SegmentedTable& table) {
  TypeScan::Result types = scan_table(table, encoding.parsing);
  if (types.libsvm_indices) {
    encoding.parsing.libsvm_indices =
        table::select_feature_indices({}, get_options(), encoding.columns, types.schema.name);
  }
  return std::move(types.schema);
}

TypeScan::Result PredictionPlan::scan_table(SegmentedTable& table, ParseSpec& parsing) const {
  TypeScan::Result types =
      table.plan_model_parsing(parsing, encoding.columns, na_label_columns, labels);
  parsing.plan.offset = encoding.design.offset;
  if (number_style) parsing.plan.merged_evidence.number_style = number_style;
  return types;
}

TargetScan::Result PredictionPlan::scan_targets(Segment& segment) const {
  return TargetScan::scan_targets(segment, encoding.parsing, {0, 0, predictor.loss});
}

std::vector<double> PredictionPlan::compute_margins(const Segment& segment) const {
  return with_file_context(segment.table, [&] {
    return predictor.compute_margins(segment.rows.get_data(), segment.thread_pool);
  });
}

std::vector<std::string> PredictionPlan::make_notes(const table::Schema& schema,
                                                    const design::InputWarnings& input_warnings,
                                                    DroppedRows dropped) const {
  std::vector<std::string> messages = input_warnings.format_warnings(encoding.columns);
  dropped.without_target += schema.missing_target_count;
  // These name no option, since only a fit drops incomplete rows.
  for (const Diagnostic& note : describe_dropped_rows(dropped)) messages.push_back(to_string(note));
  if (schema.empty_row_count > 0 && !has_target) {
    messages.push_back(
        fmt::format("no prediction for {}; to predict a row with no values, write NA in it",
                    format_count(schema.empty_row_count, "empty line")));
  }
  return messages;
}

ScoringScan::Result ScoringScan::compute(Segment& segment) const {
  Result result{plan.scan_targets(segment)};
  if (result.targets.error || segment.table.row_count == 0) return result;
  try {
    result.input_warnings = segment.encode_features(plan.encoding);
    const std::vector<double> margins = plan.compute_margins(segment);
    result.accumulator = with_file_context(segment.table, [&] {
      return score_rows(plan.predictor, segment.rows.get_data(), margins, segment.table.is_complete,
                        segment.thread_pool);
    });
  } catch (const Error& error) {
    result.targets.error = error.get_diagnostic();
  }
  return result;
}

void ScoringScan::Result::merge(Result other) {
  targets.merge(std::move(other.targets));
  accumulator.merge(other.accumulator);
  input_warnings.merge(other.input_warnings);
}

}  // namespace gradfit::model
