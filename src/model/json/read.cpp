// Reads and validates a model file, which is untrusted input.

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "design/categories.hpp"
#include "gradfit/model.hpp"
#include "loss/loss.hpp"
#include "model/json/design.hpp"
#include "model/json/format.hpp"
#include "model/json/model_parser.hpp"
#include "model/json/values.hpp"
#include "model/metrics.hpp"
#include "model/summary/terms.hpp"
#include "table/values/missing_option.hpp"

namespace gradfit {
namespace {

using Json = nlohmann::json;
using namespace model;

double read_number_or_nan(const Json& json) {
  return json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>();
}

/// Sets `value` from the member `key` of `json`, if it has one.
template <class Value>
void read_if_present(const Json& json, const char* key, Value& value) {
  if (json.contains(key)) json.at(key).get_to(value);
}

Checkpoint read_checkpoint(const Json& json) {
  Checkpoint checkpoint;
  checkpoint.steps = read_count(json.at("steps"));
  checkpoint.rows = read_count(json.at("rows"));
  json.at("weight").get_to(checkpoint.weight);
  json.at("largest_row").get_to(checkpoint.largest_row);
  for (const auto& [key, member] : checkpoint_vector_fields)
    json.at(key).get_to(checkpoint.*member);
  return checkpoint;
}

Metrics read_metrics(const Json& json, std::size_t label_count) {
  Metrics metrics{read_count(json.at("rows")), {}, {}};
  for (const auto& [name, title] : metric_titles) {
    if (json.contains(name))
      metrics.entries.push_back({std::string(name), read_number_or_nan(json.at(name))});
  }
  read_if_present(json, "confusion", metrics.confusion);
  const auto is_valid_size = [&](const auto& list) { return list.size() == label_count; };
  check_condition(
      is_valid_size(metrics.confusion) && std::ranges::all_of(metrics.confusion, is_valid_size),
      "the confusion matrix does not match the labels");
  return metrics;
}

OptionValue read_option(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  return json.get<std::vector<std::string>>();
}

Status read_status(const std::string& name) {
  for (const Status status : {Status::converged, Status::completed, Status::diverged,
                              Status::stalled, Status::separable}) {
    if (to_string(status) == name) return status;
  }
  fail("the status {} is not known", quote(name));
}

/// Reads the report, and converts the feature names in its lists to indices in `features`. A list
/// ends at its first unknown or out-of-order name.
Report read_report(const Json& json, const std::vector<std::string>& features) {
  Report report;
  report.status = read_status(json.at("status").get<std::string>());
  for (const auto& [key, member] : dropped_row_fields) {
    if (json.contains(key)) report.*member = read_count(json.at(key));
  }
  report.leaking_columns = json.value("leaking", std::vector<std::string>());
  report.target_note = json.value("target_note", "");
  report.message = json.value("message", "");
  report.iterations = read_count(json.at("iterations"));
  report.objective = read_number_or_nan(json.at("objective"));
  if (!json.at("gap").is_null()) report.gap = json.at("gap").get<double>();
  report.rows = read_count(json.at("rows"));
  json.at("passes").get_to(report.passes);
  for (const auto& [key, member] : feature_list_fields) {
    if (!json.contains(key)) continue;
    auto next = features.begin();  // A list is in the order of the features.
    for (const Json& name : json.at(key)) {
      const auto found = std::find(next, features.end(), name.get_ref<const std::string&>());
      if (found == features.end()) break;
      (report.*member).push_back(found - features.begin());
      next = found + 1;
    }
  }
  return report;
}

/// Reads the intercepts from `json`, and the feature names and coefficients from `parser`.
void read_equations(const Json& json, ModelParser& parser, Model& model) {
  const bool is_multiclass = model.labels.size() > 2;
  std::vector<Equation> equations(is_multiclass ? model.labels.size() : 1);
  const auto read_intercept_field = [&](const char* key, std::size_t k) {
    const Json& value = json.at(key);
    check_condition(!is_multiclass || value.size() == equations.size(),
                    "the intercepts do not match the labels");
    return (is_multiclass ? value.at(k) : value).get<double>();
  };
  for (std::size_t k = 0; k < equations.size(); ++k) {
    equations[k].intercept = read_intercept_field("intercept", k);
    if (json.contains("intercept_remainder"))
      equations[k].intercept_remainder = read_intercept_field("intercept_remainder", k);
  }
  model.features = parser.read_coefficients(equations);
  model.set_equations(std::move(equations));
}

ColumnKind read_kind(const std::string& name) {
  for (int kind = 0; kind <= static_cast<int>(ColumnKind::identifier); ++kind) {
    if (to_string(static_cast<ColumnKind>(kind)) == name) return static_cast<ColumnKind>(kind);
  }
  fail("the kind of column {} is not known", quote(name));
}

Column read_column(const Json& json) {
  Column column{json.at("name").get<std::string>(), read_kind(json.at("kind").get<std::string>()),
                read_count(json.at("missing"))};
  column.unit = json.value("unit", "");
  column.note = json.value("note", "");
  if (column.kind == ColumnKind::category) {
    json.at("levels").get_to(column.levels);
    check_condition(!column.levels.empty() && has_no_duplicates(column.levels),
                    "a category has no levels, or a duplicate level");
    std::vector<double>& weights = column.level_weights;
    read_if_present(json, "level_weights", weights);
    check_condition(weights.empty() || (weights.size() == column.feature_count() &&
                                        std::ranges::min(weights) >= 0 &&
                                        std::isnormal(std::reduce(weights.begin(), weights.end()))),
                    "the level weights do not match the levels");
    for (const Json& alias : json.value("aliases", Json::array())) {
      column.aliases.push_back({alias.at(0).get<std::string>(), read_count(alias.at(1))});
      check_condition(column.aliases.back().level < column.levels.size(), "an alias has no level");
    }
  }
  if (!column.is_quantity()) return column;
  column.format_examples = json.value("format_examples", std::vector<std::string>());
  column.mean = json.at("mean").get<double>();
  json.at("low").get_to(column.low);
  json.at("high").get_to(column.high);
  if (json.contains("date_order")) {
    Options options;
    set_option(options, "date_order", read_option(json.at("date_order")));
    column.date_order = options.date_order;
  }
  return column;
}

void read_columns(const Json& json, Model& model) {
  check_condition(json.is_array() && !json.empty(), "the columns are not a non-empty list");
  std::vector<std::string> names;
  for (const Json& entry : json)
    names.push_back(model.columns.emplace_back(read_column(entry)).name);
  check_condition(has_no_duplicates(names), "a column is listed twice");
}

/// Sets the design of `model` from the model file `json`, or from its columns if it has no formula.
void read_model_design(const Json& json, Model& model) {
  model.design = model.options.formula ? read_design(json.at("design"), model.columns)
                                       : design::make_default_design(model.columns);
  const std::vector<Term>& terms = model.design.terms;
  check_condition(!terms.empty() && terms.back().first_feature + terms.back().feature_count ==
                                        model.features.size(),
                  "the columns do not match the coefficients");
  // These validate the options that the summary reads.
  design::find_reference_levels(model);
  get_response_name(model.options);
}

NumberStyle read_number_style(const Json& json) {
  const auto separator = json.at("separator").get<std::string>();
  const auto decimal = json.at("decimal").get<std::string>();
  check_condition(separator.size() <= 1 && (decimal == "." || decimal == ","),
                  "the number style is not valid");
  return {separator[0], decimal[0]};
}

CrossValidation read_cross_validation(const Json& json) {
  CrossValidation validation;
  validation.folds = read_count(json.at("folds"));
  validation.chosen = read_count(json.at("chosen"));
  validation.unfinished = read_count(json.at("unfinished"));
  for (const Json& entry : json.at("candidates")) {
    validation.candidates.push_back({{entry.at("l1").get<double>(), entry.at("l2").get<double>()},
                                     read_count(entry.at("path")),
                                     read_number_or_nan(entry.at("loss")),
                                     read_number_or_nan(entry.at("error"))});
  }
  check_condition(validation.chosen < validation.candidates.size(),
                  "the chosen penalty is not a candidate");
  return validation;
}

Statistics read_statistics(const Json& json, const Model& model) {
  const auto make_index_lookup = [](const std::vector<std::string>& names) {
    table::Dictionary dictionary;
    for (const std::string& name : names) dictionary.add_name(name);
    return [dictionary](const Json& name) {
      const std::optional<std::size_t> index = dictionary.find_name(name.get<std::string>());
      if (!index) fail("the statistics name a feature or label that the model lacks");
      return *index;
    };
  };
  const auto find_feature = make_index_lookup(model.features);
  const auto find_label = make_index_lookup(model.labels);
  Statistics statistics;
  statistics.withheld = json.value("withheld", "");
  for (const auto& [key, member] : statistics_fields) {
    if (json.contains(key)) statistics.*member = read_number_or_nan(json.at(key));
  }
  for (const Json& name : json.value("references", Json::array()))
    statistics.references.push_back(find_feature(name));
  const auto read_term = [&](const Json& entry, auto& term) {
    if (!model.class_equations.empty()) term.equation = find_label(entry.at("label"));
    if (!entry.at("feature").is_null()) term.feature = find_feature(entry.at("feature"));
  };
  for (const Json& entry : json.value("estimates", Json::array())) {
    Estimate& estimate = statistics.estimates.emplace_back();
    read_term(entry, estimate);
    for (const auto& [key, member] : estimate_fields)
      estimate.*member = read_number_or_nan(entry.at(key));
  }
  for (const Json& entry : json.value("infinite", Json::array())) {
    InfiniteTerm& term = statistics.infinite_terms.emplace_back();
    read_term(entry, term);
    term.is_positive = entry.at("sign").get<double>() > 0;
  }
  if (json.contains("separated_rows"))
    statistics.separated_rows = read_count(json.at("separated_rows"));
  return statistics;
}

/// Reads each group's L2 penalty and effective parameter count.
std::vector<Shrinkage> read_shrinkage(const Json& json) {
  std::vector<Shrinkage> groups;
  for (const Json& entry : json) {
    Shrinkage& group = groups.emplace_back(std::nullopt, entry.at("l2").get<double>(),
                                           entry.at("effective_parameters").get<double>());
    if (!entry.at("column").is_null()) group.column = entry.at("column").get<std::string>();
  }
  return groups;
}

Model read_model(const Json& json, ModelParser& parser) {
  Model model;
  for (const auto& [name, value] : json.at("options").items())
    set_option(model.options, name, read_option(value));
  // Before format version 5, `age=-1` was a literal missing-value token for every column.
  if (json.at("version") < version_with_level_weights) {
    for (std::string& entry : model.options.missing) entry = table::escape_missing_entry(entry);
  }
  json.at("labels").get_to(model.labels);
  read_equations(json, parser, model);
  check_condition(has_no_duplicates(model.features), "a feature is listed twice");
  if (json.at("version") == version_with_columns ||
      (json.at("version") > version_with_columns && json.contains("columns")))
    read_columns(json.at("columns"), model);
  if (!model.columns.empty() || model.options.formula) read_model_design(json, model);
  if (json.contains("number_style"))
    model.number_style = read_number_style(json.at("number_style"));
  check_condition(model.options.loss.has_value(), "the loss is missing");
  const bool is_softmax = model.options.loss == Loss::logistic && model.labels.size() > 2;
  check_condition(loss::get_traits(model.options).is_classification
                      ? (model.labels.size() == 2 || is_softmax) && has_no_duplicates(model.labels)
                      : model.labels.empty(),
                  "the labels do not match the loss");
  model.report = read_report(json.at("report"), model.features);
  if (json.contains("checkpoint")) model.checkpoint = read_checkpoint(json.at("checkpoint"));
  check_condition(!model.has_offsets() || model.class_equations.empty(),
                  "several classes have one offset");
  if (json.contains("cross_validation"))
    model.cross_validation = read_cross_validation(json.at("cross_validation"));
  if (json.contains("statistics")) model.statistics = read_statistics(json.at("statistics"), model);
  read_if_present(json, "offset_format_examples", model.offset_format_examples);
  if (json.contains("shrinkage")) model.shrinkage = read_shrinkage(json.at("shrinkage"));
  read_if_present(json, "split_description", model.split_description);
  if (json.contains("train")) model.train = read_metrics(json.at("train"), model.labels.size());
  if (json.contains("test")) model.test = read_metrics(json.at("test"), model.labels.size());
  return model;
}

/// Throws `Error` for a corrupt model file, with a truncated `cause`.
[[noreturn]] void throw_invalid_model(std::string_view cause) {
  // nlohmann::json messages start with an exception identifier in brackets.
  if (cause.starts_with('[')) cause.remove_prefix(cause.find(' ') + 1);
  constexpr std::size_t max_cause_length = 200;
  fail("the model file is damaged or is not a model ({}); restore it from a copy, or fit again",
       make_printable(cause.substr(0, std::min(max_cause_length, cause.find("; last read")))));
}

/// Returns `read()`, and rethrows any parse or validation error through `throw_invalid_model`.
template <class Read>
auto with_model_error_context(const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    throw_invalid_model(error.what());
  } catch (const Error& error) {
    throw_invalid_model(error.what());
  }
}

/// Parses `text`, after checking its format name and version.
Model parse_model(std::string text) {
  ModelParser parser(std::move(text));
  const Json json = with_model_error_context([&] { return parser.parse_metadata(); });
  const auto version = with_model_error_context([&] {
    check_condition(json.value("format", "") == format_name,
                    "it has no \"format\": \"gradfit-model\" member");
    check_condition(json.at("version").is_number_integer() && json.at("version") > 0,
                    "its version is not valid");
    return json.at("version").get<std::uint64_t>();
  });
  if (version > max_format_version) {
    fail(
        "the model has format version {}, which is newer than this gradfit reads ({}); upgrade "
        "gradfit",
        version, max_format_version);
  }
  return with_model_error_context([&] { return read_model(json, parser); });
}

}  // namespace

Model Model::from_json(std::string_view text) { return parse_model(std::string(text)); }

Model Model::load(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file)
    fail("{}: cannot open it ({}); check the path", path.string(),
         std::generic_category().message(errno));
  std::string text;
  if (is_regular_file(path)) text.reserve(file_size(path) + ModelParser::padding);
  prefer_huge_pages(text.data(), text.capacity());
  std::array<char, BUFSIZ> buffer{};
  while (file.read(buffer.data(), buffer.size()).gcount() > 0)
    text.append(buffer.data(), file.gcount());
  try {
    return parse_model(std::move(text));
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.get_diagnostic());
  }
}

}  // namespace gradfit
