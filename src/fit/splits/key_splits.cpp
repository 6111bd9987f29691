#include "fit/splits/key_splits.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "fit/splits/group_splits.hpp"
#include "fit/splits/ordered_splits.hpp"
#include "fit/tables/file_context.hpp"
#include "options/options.hpp"

namespace gradfit::model {
namespace {

SplitRequest make_split_request(const Options& options, std::string column_name) {
  SplitRequest request{std::move(column_name), options.test_size};
  if (options.early_stopping == true) request.validation_size = options.validation_size;
  if (uses_cross_validation(options)) {
    request.min_fold_count = options.folds.value_or(2);
    request.max_fold_count = options.folds.value_or(default_fold_count);
  }
  request.seed = options.seed.value();
  return request;
}

/// Returns the kind with which to format the values of `field`, even if it is a categorical
/// feature.
ColumnKind get_value_kind(const table::Field& field, const Column& column) {
  if (column.is_quantity()) return column.kind;
  return field.count_token_cells(table::CellType::date) > 0 ? ColumnKind::date : ColumnKind::number;
}

KeySplits split_by_group(SegmentedTable& table, const table::Schema& schema,
                         const ParseSpec& parsing, const FitPlan& plan,
                         const SplitRequest& request) {
  const GroupCounts counts = table.reduce(GroupScan{parsing, plan.split_plan.class_values});
  return with_file_context(schema, [&] { return choose_group_splits(counts, request); });
}

KeySplits split_by_order(SegmentedTable& table, const table::Schema& schema,
                         const ParseSpec& parsing, const FitPlan& plan,
                         const SplitRequest& request) {
  const std::size_t field = schema.split_by.value();
  const auto scan_ranges = [&](std::vector<KeyBin> ranges) {
    return table.reduce(KeyHistogramScan{parsing, plan.split_plan.class_values, std::move(ranges)});
  };
  return with_file_context(schema, [&] {
    return choose_ordered_splits(scan_ranges, request,
                                 get_value_kind(schema.fields[field], parsing.plan.columns[field]));
  });
}

/// Adds the classes that have no training row to the split description. Throws `Error` if only one
/// class has any.
void check_training_classes(const std::vector<bool>& is_class_present, Model& model) {
  std::vector<std::size_t> present_indices;
  std::vector<std::size_t> absent_indices;
  for (std::size_t k = 0; k < is_class_present.size(); ++k)
    (is_class_present[k] ? present_indices : absent_indices).push_back(k);
  if (present_indices.size() < 2) {
    fail(
        "the earliest rows by @split_by have only one class, {}, and the others are held out; hold "
        "out a smaller fraction, or add earlier rows of another class",
        quote_list(model.labels, present_indices));
  }
  if (absent_indices.empty()) return;
  model.split_description += fmt::format("; no training row has the {} {}",
                                         absent_indices.size() > 1 ? "classes" : "class",
                                         quote_list(model.labels, absent_indices));
}

}  // namespace

void plan_key_splits(SegmentedTable& table, const table::Schema& schema, const ParseSpec& parsing,
                     FitPlan& plan) {
  if (!schema.group && !schema.split_by) return;
  Options& options = plan.model.options;
  const std::string& column_name =
      schema.fields[schema.group ? *schema.group : schema.split_by.value()].name;
  (schema.group ? options.group : options.split_by) = column_name;
  KeySplits splits = (schema.group ? split_by_group : split_by_order)(
      table, schema, parsing, plan, make_split_request(options, column_name));
  plan.split_plan.key_intervals = std::move(splits.intervals);
  plan.training_row_count = splits.training_row_count;
  plan.model.split_description = std::move(splits.description);
  if (splits.fold_count > 0) options.folds = static_cast<std::int64_t>(splits.fold_count);
  if (splits.is_class_present.empty()) return;
  plan.is_class_present = std::move(splits.is_class_present);
  with_file_context(schema, [&] { check_training_classes(plan.is_class_present, plan.model); });
}

}  // namespace gradfit::model
