#include "table/columns/targets.hpp"

#include <numeric>
#include <ranges>

#include "core/text.hpp"
#include "table/formula_fields.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

Diagnostic suggest_rare_label_fix() {
  return make_diagnostic("correct it, or add @loss(logistic) to fit it as a class");
}

/// As in `0` and `fraud`. Any other mix of numbers and text is treated as a typo.
bool is_one_number_and_one_label(const std::vector<std::string>& values) {
  return values.size() == 2 &&
         parse_plain_number(values[0]).has_value() != parse_plain_number(values[1]).has_value();
}

/// Throws `Error` at a label that occurs only once, because a typo would silently become a class.
void reject_singleton_labels(const Table& table, std::size_t field, const Levels& levels) {
  // With fewer rows per class, a class with a single row is plausible.
  constexpr std::size_t min_rows_per_class = 10;
  const std::size_t row_count = std::reduce(levels.cell_counts.begin(), levels.cell_counts.end());
  if (levels.names.size() <= 2 || row_count < min_rows_per_class * levels.names.size()) return;
  for (const Token& token : table.get_tokens(field)) {
    if (levels.cell_counts[static_cast<std::size_t>(token.parsed.value)] > 1) continue;
    table.reject_token(token, "the label {} occurs only once in {} rows; {}",
                       quote(table.get_text(token)), row_count, suggest_rare_label_fix());
  }
}

/// Sets the value of each token of `field` to its index in `labels`. Throws `Error` at an unknown
/// label.
void assign_label_indices(Table& table, std::size_t field, std::span<const std::string> labels) {
  LevelIndex level_index(labels);
  for (Token& token : table.get_tokens(field)) {
    const auto label_index = level_index.find(table.get_text(token), token.parsed);
    if (!label_index) {
      table.reject_token(token,
                         "{} is not one of the model's labels ({}); correct it or delete the row",
                         quote(table.get_text(token)), quote_list(labels));
    }
    token.parsed.value = static_cast<double>(*label_index);
  }
}

/// Returns the value of `response` for each row or, if there are `labels`, its index among them.
std::vector<double> compute_response(const Table& table, const formula::Variable& response,
                                     std::span<const std::string> labels, ThreadPool& thread_pool) {
  std::vector<double> values = evaluate_rows(table, response.argument, response.name, thread_pool);
  if (labels.empty()) return values;
  const std::vector label_values(std::from_range,
                                 labels | std::views::transform([](const std::string& label) {
                                   return parse_plain_number(label);
                                 }));
  for (const auto [row, value] : std::views::enumerate(values)) {
    const auto label = std::ranges::find(label_values, value);
    if (label == label_values.end())
      table.reject_cell(
          row, table.target.value(),
          "{} is {}, which is not one of the model's labels ({}); correct it or delete the row",
          response.name, value, quote_list(labels));
    value = static_cast<double>(label - label_values.begin());
  }
  return values;
}

std::vector<double> read_weights(const Table& table, std::size_t field, ThreadPool& thread_pool) {
  std::vector<double> weights = table.read_values(field, thread_pool);
  for (const auto [row, weight] : std::views::enumerate(weights)) {
    if (std::isnan(weight))
      table.reject_cell(row, field, "the weight is missing; fill it in or delete the row");
    if (weight < 0)
      table.reject_cell(row, field, "the weight {} is negative; make it 0 or more", weight);
  }
  return weights;
}

}  // namespace

std::optional<ColumnKind> infer_target_kind(const Field& field, const TypeEvidence& evidence,
                                            TargetKind kind) {
  const CellTypeCounts& type_counts = evidence.type_counts;
  const CellType type = type_counts.find_most_frequent_type();
  if (kind == TargetKind::numbers || field.is_numeric) return to_column_kind(type);
  if (field.is_category || field.is_dictionary_encoded) return ColumnKind::category;
  if (type_counts[CellType::number] == type_counts.count_non_missing()) return ColumnKind::number;
  if (kind == TargetKind::classes || is_one_number_and_one_label(evidence.first_distinct_values))
    return ColumnKind::category;
  if (type != CellType::boolean && 2 * type_counts[type] >= type_counts.count_non_missing())
    return to_column_kind(type);
  return type_counts[CellType::number] > 0 ? std::nullopt : std::optional(ColumnKind::category);
}

void reject_numbers_among_labels(const Table& table) {
  const std::size_t field = table.target.value();
  for (std::size_t row = 0; row < table.row_count; ++row) {
    if (table.get_cell_type(table.get_row(row)[field]) != CellType::number) continue;
    table.reject_cell(row, field, "{} is a number among labels; {}",
                      quote(format_class_label(table.get_value(row, field))),
                      suggest_rare_label_fix());
  }
}

Targets read_targets(Table& table, const Column& column, const Levels& labels,
                     const Diagnostic& note, ThreadPool& thread_pool) {
  const std::size_t field = table.target.value();
  Targets targets{{}, labels.names, {}, note};
  if (column.unit == "%") targets.note = "percentages as fractions";
  if (column.kind == ColumnKind::date) targets.note = "a date, as days since 1970-01-01";
  if (column.kind == ColumnKind::time) targets.note = "a time, as hours";
  if (column.kind == ColumnKind::category) {
    assign_label_indices(table, field, labels.names);
    reject_singleton_labels(table, field, labels);
    targets.note = labels.note;
  }
  const formula::Variable* response = table.get_computed_response();
  targets.y = response != nullptr ? compute_response(table, *response, labels.names, thread_pool)
                                  : table.read_values(field, thread_pool);
  if (table.weight) targets.weights = read_weights(table, *table.weight, thread_pool);
  return targets;
}

std::vector<double> read_offsets(const Table& table) {
  std::vector<double> offsets(table.offset || table.exposure ? table.row_count : 0);
  for (const auto optional_field : {table.offset, table.exposure}) {
    if (!optional_field) continue;
    const std::size_t field = optional_field.value();
    const bool is_exposure = field == table.exposure;
    for (std::size_t row = 0; row < offsets.size(); ++row) {
      const double value = table.get_value(row, field);
      if (std::isnan(value)) {
        table.reject_cell(row, field, "the {} is missing; fill it in or delete the row",
                          is_exposure ? "exposure" : "offset");
      }
      // A row to predict may have no exposure: its margin is then −∞, and its prediction 0.
      if (is_exposure && (value < 0 || (value == 0 && table.target))) {
        table.reject_cell(row, field, "the exposure is {}{}; make it above 0 or delete the row",
                          value, value == 0 ? " but the target is not" : "");
      }
      offsets[row] += is_exposure ? std::log(value) : value;
    }
  }
  return offsets;
}

}  // namespace gradfit::table
