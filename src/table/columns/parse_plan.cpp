#include "table/columns/parse_plan.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "options/options.hpp"
#include "table/columns/missing_cells.hpp"
#include "table/columns/split_keys.hpp"
#include "table/columns/time_formats.hpp"
#include "table/formula_fields.hpp"
#include "table/values/missing_option.hpp"

namespace gradfit::table {
namespace {

/// Appends the fields after the features to `plan.columns`. An unset `target_kind` means
/// labels with a number among them.
void add_non_feature_columns(const Schema& schema, std::optional<ColumnKind> target_kind,
                             ParsePlan& plan) {
  plan.has_number_among_labels = !target_kind;
  if (schema.target) plan.columns.push_back({"", target_kind.value_or(ColumnKind::category)});
  std::vector<std::size_t> numeric_fields = list_target_fields(schema);
  for (const auto& field : {schema.weight, schema.offset, schema.exposure}) {
    if (field) numeric_fields.push_back(*field);
  }
  for (const std::size_t field : numeric_fields) {
    if (field >= plan.columns.size()) plan.columns.resize(field + 1);
  }
}

/// Appends the column of `split_by` to `plan.columns`, unless it is a feature.
void add_split_by_column(const Schema& schema, std::span<const TypeEvidence> evidence,
                         const Options& options, ParsePlan& plan) {
  if (!schema.split_by) return;
  const std::size_t field = *schema.split_by;
  if (should_drop_incomplete_rows(options) && !std::ranges::contains(plan.required_fields, field))
    plan.required_fields.push_back(field);
  if (field < plan.columns.size()) return;
  const CellTypeCounts& type_counts = evidence[field].type_counts;
  const CellType type = type_counts.find_most_frequent_type();
  // `read_split_keys` rejects a column of text, with a message that names the option.
  plan.columns.push_back({"", type_counts[type] > 0 ? to_column_kind(type) : ColumnKind::text});
}

/// Adds the sentinels of `field` to `plan`, and returns the number of cells that contain one.
std::size_t add_sentinels(const Schema& schema, std::size_t field, const TypeEvidence& evidence,
                          ParsePlan& plan) {
  Column& column = plan.columns[field];
  if (schema.fields[field].is_numeric || schema.feature_field_count == 0 ||
      (column.kind != ColumnKind::number && column.kind != ColumnKind::date))
    return 0;
  // Dates such as 20240131 are still numbers here.
  const bool is_date = evidence.type_counts.find_most_frequent_type() == CellType::date;
  const std::vector<double> values = evidence.sentinels.find_sentinels(
      is_date ? ColumnKind::date : ColumnKind::number, evidence.type_counts.count_non_missing(),
      field == schema.target);
  std::size_t total_count = 0;
  for (const auto [value, cell_count] : evidence.sentinels.candidates) {
    if (!std::ranges::contains(values, value)) continue;
    const Sentinel& sentinel = plan.sentinels.emplace_back(field, value, is_date);
    const Diagnostic note = make_diagnostic("{} read as missing in {}{}", sentinel.format_value(),
                                            format_count(cell_count, "row"),
                                            is_date ? "" : make_diagnostic(" (@numeric keeps it)"));
    add_note(note, column);
    if (field == schema.target) plan.target_note = join_notes(plan.target_note, note);
    total_count += cell_count;
  }
  return total_count;
}

/// Adds each date that `options.missing` gives for all columns to the sentinels of every date
/// column. It then also matches typed dates and other formats, in the fit and in the saved model.
void add_missing_dates(const Schema& schema, std::span<const TypeEvidence> evidence,
                       const Options& options, ParsePlan& plan) {
  if (options.missing.empty()) return;
  const std::vector names(std::from_range, schema.fields | std::views::transform(&Field::name));
  for (const double day : list_missing_days(ColumnMissingValues(options.missing, names).shared)) {
    for (std::size_t field = 0; field < schema.feature_field_count; ++field) {
      const auto is_same = [&](const Sentinel& sentinel) {
        return sentinel.field == field && sentinel.value == day;
      };
      if (plan.columns[field].kind == ColumnKind::date &&
          evidence[field].type_counts.find_most_frequent_type() == CellType::date &&
          std::ranges::none_of(plan.sentinels, is_same))
        plan.sentinels.emplace_back(field, day, true);
    }
  }
}

/// Whether a categorical column has so many distinct values that it is excluded as free text.
bool is_text_column(const TypeEvidence& evidence, const Options& options) {
  // Rows are dropped before levels are counted, and never because of an excluded column.
  if (should_drop_incomplete_rows(options) && evidence.type_counts[CellType::missing] > 0)
    return is_nearly_all_distinct(std::llround(evidence.distinct_tokens.estimate_count()),
                                  evidence.type_counts.count_non_missing());
  // Excluding it here avoids counting each of its tokens in every segment.
  return is_free_text(evidence.distinct_tokens, evidence.type_counts.count_non_missing());
}

/// Restores labels, replaces sentinels, strips units, and converts each numeric column to its kind.
void convert_columns(Table& table, const ParsePlan& plan) {
  for (const std::size_t field : plan.na_label_fields) restore_na_labels(table, field);
  for (const std::size_t field : plan.error_label_fields) restore_error_labels(table, field);
  replace_sentinels(table, plan.sentinels);
  if (plan.has_number_among_labels) reject_numbers_among_labels(table);
  const Diagnostic feature_fix =
      plan.is_for_fit
          ? make_diagnostic(
                "correct it, or name it with @missing, or name the column with @categorical or "
                "@ignore")
          : make_diagnostic("the model needs one here, so correct it or name it with @missing");
  const Diagnostic target_fix =
      table.sparse
          ? "correct it"
          : make_diagnostic("correct it, or if it means a missing value name it with @missing");
  for (std::size_t field = 0; field < plan.columns.size(); ++field) {
    const Column& column = plan.columns[field];
    if (!column.is_quantity()) continue;
    if (!column.unit.empty()) strip_unit(table, field, column.unit);
    const Diagnostic other_fix = field == table.target ? target_fix : "correct it";
    convert_to_kind(table, field, column.kind,
                    field < table.feature_field_count ? feature_fix : other_fix);
  }
}

/// Whether the target is categorical and `plan` does not have its labels yet.
bool is_missing_labels(const Schema& schema, const ParsePlan& plan) {
  return schema.target && plan.columns[*schema.target].kind == ColumnKind::category &&
         plan.labels.names.empty();
}

Levels make_labels(const Schema& schema, const ParsePlan& plan, const Dictionary& counts) {
  Levels labels = find_levels(schema, schema.target.value(), counts, false);
  if (plan.allows_singleton_labels) labels.cell_counts.clear();
  return labels;
}

}  // namespace

void FormatEvidence::merge(const FormatEvidence& other) {
  for (const auto& [source_index, other_evidence] : other.decimal_separators) {
    std::vector<DecimalSeparatorEvidence>& evidence = decimal_separators[source_index];
    evidence.resize(other_evidence.size());
    for (auto [merged, part] : std::views::zip(evidence, other_evidence)) merged.merge(part);
  }
  for (std::size_t field = 0; field < date_orders.size(); ++field) {
    date_orders[field].merge(other.date_orders[field]);
    if (units[field].empty()) units[field] = other.units[field];
  }
  if (!number_style) number_style = other.number_style;
  merge_levels(labels, other.labels);
  for (const std::size_t field : other.fields_with_seconds) {
    if (!std::ranges::contains(fields_with_seconds, field)) fields_with_seconds.push_back(field);
  }
}

ParsePlan ParsePlan::make_for_fit(const Schema& schema, std::span<const TypeEvidence> evidence,
                                  const Options& options, TargetKind kind) {
  ParsePlan plan{{}, {}, true};
  for (std::size_t field = 0; field < schema.feature_field_count; ++field) {
    Column& column =
        plan.columns.emplace_back(infer_column(schema.fields[field], evidence[field], options));
    // The conversion then reports the first cell that is not a number.
    if (column.kind == ColumnKind::category && schema.fields[field].needs_numbers)
      column = {column.name};
    if (column.kind == ColumnKind::category && schema.fields[field].can_be_excluded() &&
        is_text_column(evidence[field], options))
      column.kind = ColumnKind::text;
  }
  const std::size_t target = schema.target.value();
  if (schema.formula) plan.offset = schema.formula->offset;
  if (schema.get_computed_response() != nullptr) kind = TargetKind::numbers;
  plan.allows_singleton_labels =
      kind != TargetKind::numbers_or_labels || schema.fields[target].is_category;
  add_non_feature_columns(schema, infer_target_kind(schema.fields[target], evidence[target], kind),
                          plan);
  // A file that has a quoted `NA` among numbers quotes its missing values too.
  bool quotes_missing_values = false;
  for (std::size_t field = 0; field <= target; ++field)
    quotes_missing_values |=
        plan.columns[field].is_quantity() && evidence[field].quoted_na_count > 0;
  for (std::size_t field = 0; field <= target; ++field) {
    const CellTypeCounts& type_counts = evidence[field].type_counts;
    const Column& column = plan.columns[field];
    std::size_t missing_count =
        type_counts[CellType::missing] + add_sentinels(schema, field, evidence[field], plan);
    if (column.kind == ColumnKind::category && type_counts[CellType::text] > 0 &&
        (!quotes_missing_values || schema.fields[field].is_category ||
         schema.fields[field].is_dictionary_encoded)) {
      plan.na_label_fields.push_back(field);
      missing_count -= evidence[field].quoted_na_count;
    }
    if (field < schema.feature_field_count && column.is_used() && missing_count > 0 &&
        should_drop_incomplete_rows(options)) {
      plan.required_fields.push_back(field);
      add_note("missing in " + format_count(missing_count, "dropped row"), plan.columns[field]);
    }
  }
  add_missing_dates(schema, evidence, options, plan);
  add_split_by_column(schema, evidence, options, plan);
  return plan;
}

ParsePlan ParsePlan::make_for_model(const Schema& schema, const TypeEvidence& target_evidence,
                                    std::span<const Column> columns,
                                    std::span<const std::size_t> na_label_columns,
                                    std::span<const std::string> labels) {
  ParsePlan plan;
  if (schema.target) plan.labels.names.assign_range(labels);
  if (schema.feature_field_count > 0) plan.na_label_fields.assign_range(na_label_columns);
  plan.columns.reserve(schema.fields.size());
  for (const Column& column : columns.first(schema.feature_field_count)) {
    // A model of format 4 or earlier has no level weights, and was fitted with errors as levels.
    if (column.kind == ColumnKind::category && column.level_weights.empty())
      plan.error_label_fields.push_back(plan.columns.size());
    plan.columns.push_back(
        {.name = "", .kind = column.kind, .date_order = column.date_order, .unit = column.unit});
  }
  if (schema.target && has_na_label(labels)) plan.na_label_fields.push_back(*schema.target);
  if (schema.target && std::ranges::any_of(labels, is_spreadsheet_error))
    plan.error_label_fields.push_back(*schema.target);
  std::optional target_kind = ColumnKind::category;
  if (labels.empty() || schema.get_computed_response() != nullptr)
    target_kind = infer_target_kind({}, target_evidence, TargetKind::numbers);
  add_non_feature_columns(schema, target_kind, plan);
  return plan;
}

void ParsePlan::apply_format_evidence(const Schema& schema, FormatEvidence evidence) {
  if (is_missing_labels(schema, *this))
    labels = make_labels(schema, *this, std::exchange(evidence.labels, {}));
  for (std::size_t field = 0; field < columns.size(); ++field)
    columns[field].unit = evidence.units[field];
  merged_evidence = std::move(evidence);
}

std::vector<std::size_t> find_na_label_columns(std::span<const Column> columns) {
  std::vector<std::size_t> indices;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (has_na_label(columns[index].levels)) indices.push_back(index);
  }
  return indices;
}

FormatEvidence collect_format_evidence(Table& table, const Options& options,
                                       const ParsePlan& plan) {
  convert_columns(table, plan);
  FormatEvidence evidence;
  evidence.decimal_separators[table.source_ranges.front().source_index] =
      collect_decimal_separator_evidence(table, plan.columns);
  evidence.number_style = table.number_style;
  evidence.date_orders = collect_date_order_evidence(table, plan.columns, options);
  for (std::size_t field = 0; field < plan.columns.size(); ++field) {
    Column column = plan.columns[field];
    if (column.kind == ColumnKind::number) resolve_unit(table, field, column, false);
    evidence.units.push_back(std::move(column.unit));
    if (column.kind == ColumnKind::time && has_time_with_seconds(table, field))
      evidence.fields_with_seconds.push_back(field);
  }
  if (is_missing_labels(table, plan)) {
    drop_unusable_rows(table, plan.required_fields);
    intern_numbers(table, table.target.value());
    evidence.labels = count_levels(table, table.target.value(), false);
  }
  return evidence;
}

std::vector<Column> resolve_values(Table& table, const Options& options, const ParsePlan& plan) {
  convert_columns(table, plan);
  std::vector<Column> columns = plan.columns;
  const FormatEvidence& merged_evidence = plan.merged_evidence;
  if (!table.number_style) table.number_style = merged_evidence.number_style;
  const auto& by_source = merged_evidence.decimal_separators;
  const auto found = by_source.find(table.source_ranges.front().source_index);
  std::span<const DecimalSeparatorEvidence> separators;
  if (found != by_source.end()) separators = found->second;
  resolve_number_format(table, columns, options, separators);
  resolve_date_order(table, columns, options, merged_evidence.date_orders);
  for (std::size_t field = 0; field < columns.size(); ++field) {
    if (columns[field].kind == ColumnKind::number)
      resolve_unit(table, field, columns[field], plan.is_for_fit);
    if (columns[field].kind == ColumnKind::time &&
        (std::ranges::contains(merged_evidence.fields_with_seconds, field) ||
         has_time_with_seconds(table, field)))
      reject_ambiguous_times(table, field);
  }
  return columns;
}

Targets extract_targets(Table& table, const ParsePlan& plan, std::span<const Column> columns,
                        ThreadPool& thread_pool) {
  const DroppedRows dropped_rows =
      table.target ? drop_unusable_rows(table, plan.required_fields) : DroppedRows();
  for (const std::size_t field : find_fields(columns, ColumnKind::category))
    intern_numbers(table, field);
  Targets targets;
  if (table.target) {
    const Levels labels = is_missing_labels(table, plan)
                              ? make_labels(table, plan, count_levels(table, *table.target, false))
                              : plan.labels;
    targets = read_targets(table, columns[*table.target], labels, plan.target_note, thread_pool);
  }
  targets.offsets = read_offsets(table);
  if (!plan.offset.empty()) {
    std::vector<double> offsets = evaluate_rows(table, plan.offset, "offset()", thread_pool);
    for (const auto [sum, offset] : std::views::zip(offsets, targets.offsets)) sum += offset;
    targets.offsets = std::move(offsets);
  }
  targets.dropped_rows = dropped_rows;
  targets.split_keys = read_split_keys(table, columns, thread_pool);
  return targets;
}

void check_remaining_rows(const Schema& schema, const ParsePlan& plan, std::size_t row_count,
                          const DroppedRows& dropped) {
  if (row_count > 0) return;
  if (dropped.incomplete > 0) {
    std::vector<std::string> names;
    names.reserve(plan.required_fields.size());
    for (const std::size_t field : plan.required_fields) names.push_back(schema.fields[field].name);
    fail(
        "{}: no row is complete, because of the missing values in {}; exclude some of these with "
        "@ignore, or add @missing_rows(impute)",
        schema.name, quote_list(names));
  }
  fail("{}: every row {}; check the columns that the options name", schema.name,
       dropped.without_exposure > 0 ? "has exposure 0 or no target" : "lacks the target");
}

}  // namespace gradfit::table
