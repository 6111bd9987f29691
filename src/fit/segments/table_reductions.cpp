#include "fit/segments/table_reductions.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "core/fail.hpp"
#include "data/selection.hpp"
#include "fit/tables/file_context.hpp"
#include "loss/loss.hpp"
#include "table/sparse_columns.hpp"

namespace gradfit::model {
namespace {

/// Throws `Error` with the line number of a target outside the domain of `spec.loss`.
void check_target_domain(const Segment& segment, const TargetSummarySpec& spec) {
  const std::vector<double>& y = segment.rows.targets.y;
  const auto [row, domain] = loss::find_domain_violation(spec.loss, y);
  if (domain == nullptr) return;
  segment.table.reject_cell(row, segment.table.target.value(),
                            "the target is {}, but @loss({}) needs one {}; correct it, "
                            "delete the row, or choose another loss",
                            y[row], to_string(spec.loss.family), domain);
}

}  // namespace

TypeScan::Result TypeScan::compute(Segment& segment) const {
  const table::Table& table = segment.table;
  check_utf8(table);
  Result result{table, table.row_count, {}, {}};
  for (table::Field& field : result.schema.fields)
    field.token_indices = std::vector<std::uint32_t>();
  if (table.sparse) result.libsvm_indices.emplace();
  if (scans_features) {
    result.type_evidence = collect_type_evidence(table, counts_tokens, segment.thread_pool);
    if (table.sparse) result.libsvm_indices = find_distinct_indices(*table.sparse);
  } else if (table.target) {
    result.type_evidence.resize(table.fields.size());
    result.type_evidence[*table.target] = {table, *table.target};
  }
  return result;
}

void TypeScan::Result::merge(const Result& other) {
  // A CSV partition with no rows has no fields, even if it has a header.
  if (other.row_count == 0 && other.schema.fields.empty()) return;
  if (row_count == 0 && schema.fields.empty()) return void(*this = other);
  row_count += other.row_count;
  schema.missing_target_count += other.schema.missing_target_count;
  if (!std::ranges::equal(schema.fields, other.schema.fields, {}, &table::Field::name,
                          &table::Field::name))
    fail("the partitions differ in their columns; give each the same, in the same order");
  for (auto [field, other_field] : std::views::zip(schema.fields, other.schema.fields)) {
    field.is_dictionary_encoded |= other_field.is_dictionary_encoded;
    std::ranges::transform(field.token_cell_counts, other_field.token_cell_counts,
                           field.token_cell_counts.begin(), std::plus());
  }
  for (auto [evidence, other_evidence] : std::views::zip(type_evidence, other.type_evidence))
    evidence.merge(other_evidence);
  if (!libsvm_indices || !other.libsvm_indices) return;
  std::vector<std::int32_t> merged_indices;
  std::ranges::set_union(*libsvm_indices, *other.libsvm_indices,
                         std::back_inserter(merged_indices));
  libsvm_indices = std::move(merged_indices);
}

TargetScan::Result TargetScan::scan_targets(Segment& segment, const ParseSpec& parsing,
                                            TargetSummarySpec summary_spec) {
  TargetScan::Result result;
  const std::span<const Column> columns = segment.resolve_values(parsing);
  result.columns.assign_range(columns.first(segment.table.feature_field_count));
  result.number_style = segment.table.number_style;
  result.totals_evidence = {segment.table, columns};
  try {
    const table::Targets& targets = segment.extract_targets(parsing);
    result.labels = targets.labels;
    result.target_note = targets.note;
    result.dropped_rows = targets.dropped_rows;
    check_target_domain(segment, summary_spec);
    if (parsing.plan.is_for_fit) summary_spec.label_count = targets.labels.size();
    result.summaries.by_batch[segment.index] =
        compute_target_summary(segment.rows.get_data(), summary_spec);
  } catch (const Error& error) {
    result.error = error.get_diagnostic();
  }
  return result;
}

void TargetScan::Result::merge(Result other) {
  summaries.merge(other.summaries);
  for (auto [column, other_column] : std::views::zip(columns, other.columns)) {
    if (other_column.date_order) column.date_order = other_column.date_order;
  }
  if (!number_style) number_style = other.number_style;
  dropped_rows.merge(other.dropped_rows);
  totals_evidence.merge(other.totals_evidence);
  if (!error) error = std::move(other.error);
}

TargetSummary TargetScan::Result::validate_rows(const table::Schema& schema,
                                                const table::ParsePlan& plan) const {
  totals_evidence.reject_totals_row(schema);
  if (error) throw Error(*error);
  TargetSummary summary = summaries.compute_total();
  check_remaining_rows(schema, plan, summary.row_count, dropped_rows);
  with_file_context(schema, [&] { check_total_weight(summary); });
  return summary;
}

design::EncoderStats EncoderStatsScan::compute(Segment& segment) const {
  if (segment.extract_targets(parsing).y.empty()) return {};
  return design::compute_encoder_stats(segment.table,
                                       RowView(segment.assign_rows(splitter), {}).data.weights,
                                       segment.resolve_values(parsing), segment.thread_pool);
}

ValueScan::Result ValueScan::compute(Segment& segment) const {
  if (segment.extract_targets(parsing).y.empty()) return {};
  return {design::collect_samples(segment.table,
                                  RowView(segment.assign_rows(splitter), {}).data.weights, requests,
                                  segment.thread_pool)};
}

void ValueScan::Result::merge(const Result& other) {
  if (samples.empty()) return void(samples = other.samples);
  for (auto [sample, other_sample] : std::views::zip(samples, other.samples))
    sample.merge(other_sample);
}

}  // namespace gradfit::model
