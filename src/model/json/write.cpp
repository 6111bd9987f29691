// Writes the model file and the JSON summaries.

#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "gradfit/files.hpp"
#include "gradfit/summary.hpp"
#include "loss/loss.hpp"
#include "model/json/coefficients.hpp"
#include "model/json/design.hpp"
#include "model/json/format.hpp"
#include "options/options.hpp"

namespace gradfit {
namespace {

using OrderedJson = nlohmann::ordered_json;
using namespace model;

OrderedJson to_json(const Metrics& metrics) {
  OrderedJson json{{"rows", metrics.rows}};
  for (const auto& [name, value] : metrics.entries) json[name] = value;
  if (!metrics.confusion.empty()) json["confusion"] = metrics.confusion;
  return json;
}

/// Omits the file-reading and thread options, which are not part of the model.
OrderedJson to_json(const Options& options) {
  OrderedJson json = OrderedJson::object();
  for (const OptionInfo& info : option_table()) {
    if (info.group >= OptionGroup::reading) continue;
    const auto store = [&]<class Value>(const Value& value) {
      if constexpr (!std::is_same_v<Value, std::monostate>) json[std::string(info.name)] = value;
    };
    std::visit(store, get_option(options, info.name));
  }
  return json;
}

OrderedJson report_to_json(const Model& model) {
  const Report& report = model.report;
  OrderedJson json{{"status", to_string(report.status)},
                   {"iterations", report.iterations},
                   {"objective", report.objective},
                   {"gap", report.gap ? OrderedJson(*report.gap) : OrderedJson()},
                   {"rows", report.rows},
                   {"passes", report.passes}};
  if (!report.message.empty()) json["message"] = report.message;
  for (const auto& [key, member] : dropped_row_fields) {
    if (report.*member > 0) json[key] = report.*member;
  }
  if (!report.leaking_columns.empty()) json["leaking"] = report.leaking_columns;
  if (!report.target_note.empty()) json["target_note"] = report.target_note;
  for (const auto& [key, member] : feature_list_fields) {
    for (const std::size_t j : report.*member) json[key].push_back(model.features[j]);
  }
  return json;
}

OrderedJson to_json(const Checkpoint& checkpoint) {
  OrderedJson json{{"steps", checkpoint.steps},
                   {"rows", checkpoint.rows},
                   {"weight", checkpoint.weight},
                   {"largest_row", checkpoint.largest_row}};
  for (const auto& [key, member] : checkpoint_vector_fields) json[key] = checkpoint.*member;
  return json;
}

/// `includes_export_data` adds the aliases and format examples, which only exports need.
OrderedJson to_json(const Column& column, bool includes_export_data) {
  OrderedJson json{
      {"name", column.name}, {"kind", to_string(column.kind)}, {"missing", column.missing}};
  if (column.mean) {
    json["mean"] = *column.mean;
    json["low"] = column.low;
    json["high"] = column.high;
  }
  if (column.date_order) json["date_order"] = to_string(*column.date_order);
  if (!column.unit.empty()) json["unit"] = column.unit;
  if (!column.note.empty()) json["note"] = column.note;
  if (column.kind == ColumnKind::category) json["levels"] = column.levels;
  if (!column.level_weights.empty()) json["level_weights"] = column.level_weights;
  if (!includes_export_data) return json;
  for (const auto& [text, level] : column.aliases) json["aliases"].push_back({text, level});
  if (!column.format_examples.empty()) json["format_examples"] = column.format_examples;
  return json;
}

/// Appends the `columns` member to `text`, one line per column.
void append_columns(std::span<const Column> columns, bool includes_export_data, std::string& text) {
  for (std::size_t j = 0; j < columns.size(); ++j) {
    text += j == 0 ? ",\n  \"columns\": [\n    " : ",\n    ";
    text += to_json(columns[j], includes_export_data).dump();
  }
  if (!columns.empty()) text += "\n  ]";
}

OrderedJson to_json(const CrossValidation& validation) {
  OrderedJson json{{"folds", validation.folds},
                   {"chosen", validation.chosen},
                   {"unfinished", validation.unfinished}};
  for (const CrossValidation::Candidate& candidate : validation.candidates) {
    json["candidates"].push_back({{"path", candidate.path},
                                  {"l1", candidate.penalty.l1},
                                  {"l2", candidate.penalty.l2},
                                  {"loss", candidate.loss},
                                  {"error", candidate.error}});
  }
  return json;
}

OrderedJson to_json(const Statistics& statistics, const Model& model) {
  OrderedJson json = OrderedJson::object();
  if (!statistics.withheld.empty()) json["withheld"] = statistics.withheld;
  for (const auto& [key, member] : statistics_fields) {
    if (const std::optional<double>& value = statistics.*member) json[key] = *value;
  }
  for (const std::size_t j : statistics.references)
    json["references"].push_back(model.features.at(j));
  const auto make_term_entry = [&](const auto& term) {
    OrderedJson entry{
        {"feature", term.feature ? OrderedJson(model.features.at(*term.feature)) : OrderedJson()}};
    if (!model.class_equations.empty()) entry["label"] = model.labels.at(term.equation);
    return entry;
  };
  for (const Estimate& estimate : statistics.estimates) {
    OrderedJson& entry = json["estimates"].emplace_back(make_term_entry(estimate));
    for (const auto& [key, member] : estimate_fields) entry[key] = estimate.*member;
  }
  for (const InfiniteTerm& term : statistics.infinite_terms)
    json["infinite"].emplace_back(make_term_entry(term))["sign"] = term.is_positive ? 1 : -1;
  if (statistics.separated_rows > 0) json["separated_rows"] = statistics.separated_rows;
  return json;
}

/// Adds `standard_errors`, in the same layout as the summary's coefficients.
void add_standard_errors(const Model& model, OrderedJson& json) {
  if (!model.statistics) return;
  for (const Estimate& estimate : model.statistics->estimates) {
    if (!estimate.feature) continue;
    OrderedJson& all_errors = json["standard_errors"];
    OrderedJson& errors =
        model.class_equations.empty() ? all_errors : all_errors[model.labels.at(estimate.equation)];
    errors[model.features.at(*estimate.feature)] =
        model.options.robust == true ? estimate.robust_standard_error : estimate.standard_error;
  }
}

/// Adds the metrics, cross-validation results, statistics and shrinkage that the model has.
void add_fit_results(const Model& model, OrderedJson& json) {
  if (!model.split_description.empty()) json["split_description"] = model.split_description;
  if (model.train) json["train"] = to_json(*model.train);
  if (model.test) json["test"] = to_json(*model.test);
  if (model.cross_validation) json["cross_validation"] = to_json(*model.cross_validation);
  if (model.statistics) json["statistics"] = to_json(*model.statistics, model);
  for (const auto& [column, l2, effective_parameters] : model.shrinkage) {
    json["shrinkage"].push_back({{"column", column ? OrderedJson(*column) : OrderedJson()},
                                 {"l2", l2},
                                 {"effective_parameters", effective_parameters}});
  }
}

bool needs_version_5(const Model& model) {
  const Options& options = model.options;
  const auto has_version_5_fields = [](const Column& column) {
    return column.kind == ColumnKind::identifier || !column.level_weights.empty() ||
           !column.format_examples.empty();
  };
  return std::ranges::any_of(model.columns, has_version_5_fields) || !model.shrinkage.empty() ||
         !model.offset_format_examples.empty() ||
         (model.statistics && !model.statistics->infinite_terms.empty()) || options.event ||
         options.missing_rows || !options.features.empty() || !options.numeric.empty() ||
         std::ranges::any_of(options.missing,
                             [](const std::string& entry) { return entry.contains('='); });
}

/// Returns the lowest format version that can represent `model`.
int choose_format_version(const Model& model) {
  const Options& options = model.options;
  if (options.formula || !options.penalty_factor.empty() || options.cv_rule || options.group ||
      options.split_by)
    return version_with_formula;
  if (needs_version_5(model)) return version_with_level_weights;
  if (loss::get_traits(options).has_log_link || model.has_offsets() || has_bounds(options) ||
      options.positive || options.stats || options.robust || options.folds ||
      (options.loss == Loss::huber && !is_stochastic(options)))
    return version_with_log_links;
  if (!model.columns.empty()) return version_with_columns;
  return model.class_equations.empty() ? 1 : version_with_classes;
}

/// Writes `metadata`, followed by the columns and coefficients as further members. As a JSON tree,
/// those would take four lines per feature, and quadratic time for an object.
void write_with_coefficients(const OrderedJson& metadata, const Model& model,
                             bool includes_export_data,
                             void (*write_coefficients)(const Model&, const TextSink&),
                             const TextSink& sink) {
  try {
    std::string text = metadata.dump(2);
    text.resize(text.size() - std::string_view("\n}").size());
    append_columns(model.columns, includes_export_data, text);
    if (includes_export_data && model.options.formula) append_design(model.design, text);
    sink(text += ",\n  \"coefficients\": ");
    write_coefficients(model, sink);
    sink("\n}\n");
  } catch (const OrderedJson::type_error&) {
    fail("a feature name or label is not UTF-8, so it cannot be written as JSON; convert it");
  }
}

void write_model(const Model& model, const TextSink& sink) {
  if (!has_no_duplicates(model.features) || !has_no_duplicates(model.labels)) {
    fail(
        "a feature name or label is used twice, so the model could not be loaded again; rename "
        "one");
  }
  OrderedJson json{{"format", format_name},
                   {"version", choose_format_version(model)},
                   {"options", to_json(model.options)},
                   {"report", report_to_json(model)}};
  add_fit_results(model, json);
  if (model.checkpoint) json["checkpoint"] = to_json(*model.checkpoint);
  if (model.number_style) {
    const auto [separator, decimal] = *model.number_style;
    json["number_style"] = {{"separator", std::string(separator != 0 ? 1 : 0, separator)},
                            {"decimal", std::string(1, decimal)}};
  }
  if (!model.offset_format_examples.empty())
    json["offset_format_examples"] = model.offset_format_examples;
  json["labels"] = model.labels;
  OrderedJson intercepts;
  OrderedJson remainders;
  bool has_remainder = false;
  for (const Equation& equation : model.equations()) {
    intercepts.push_back(equation.intercept);
    remainders.push_back(equation.intercept_remainder.value_or(0));
    has_remainder |= equation.intercept_remainder.has_value();
  }
  json["intercept"] = model.class_equations.empty() ? intercepts[0] : intercepts;
  if (has_remainder)
    json["intercept_remainder"] = model.class_equations.empty() ? remainders[0] : remainders;
  write_with_coefficients(json, model, true, write_coefficient_lists, sink);
}

}  // namespace

std::string Model::to_json() const {
  std::string text;
  write_model(*this, [&](std::string_view chunk) { text += chunk; });
  return text;
}

void Model::save(const std::filesystem::path& path) const {
  write_file(path, [&](const TextSink& sink) { write_model(*this, sink); });
}

std::string summary_json(const Model& model) {
  OrderedJson json = report_to_json(model);
  if (!is_success(model.report.status)) return json.dump(2) + '\n';
  if (model.options.target) json["target"] = *model.options.target;
  json["loss"] = to_string(get_loss(model.options));
  if (model.is_classifier()) json["labels"] = model.labels;
  json["options"] = to_json(model.options);
  add_fit_results(model, json);
  add_standard_errors(model, json);
  if (model.class_equations.empty()) json["intercept"] = model.intercept;
  for (std::size_t k = 0; k < model.class_equations.size(); ++k)
    json["intercept"][model.labels.at(k)] = model.class_equations[k].intercept;
  std::string text;
  write_with_coefficients(json, model, false, write_coefficient_objects,
                          [&](std::string_view chunk) { text += chunk; });
  return text;
}

std::string summary_json(const Metrics& metrics) { return to_json(metrics).dump(2) + '\n'; }

}  // namespace gradfit
