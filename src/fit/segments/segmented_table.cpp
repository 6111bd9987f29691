#include "fit/segments/segmented_table.hpp"

#include <utility>

#include "options/options.hpp"
#include "table/sparse_columns.hpp"

namespace gradfit::model {

TypeScan::Result SegmentedTable::plan_fit_parsing(ParseSpec& parsing,
                                                  table::TargetKind target_kind) {
  TypeScan::Result types = reduce(TypeScan{true, should_drop_incomplete_rows(parsing.options)});
  check_has_rows(types.schema, types.row_count);
  if (types.libsvm_indices)
    parsing.libsvm_indices = table::select_feature_indices(std::move(*types.libsvm_indices),
                                                           parsing.options, {}, types.schema.name);
  parsing.plan = table::ParsePlan::make_for_fit(
      types.schema, std::exchange(types.type_evidence, {}), parsing.options, target_kind);
  resolve_formats(types.schema, parsing);
  return types;
}

TypeScan::Result SegmentedTable::plan_model_parsing(ParseSpec& parsing,
                                                    std::span<const Column> columns,
                                                    std::span<const std::size_t> na_label_columns,
                                                    std::span<const std::string> labels) {
  TypeScan::Result types = reduce(TypeScan());
  const table::Schema& schema = types.schema;
  check_has_rows(schema, types.row_count);
  const auto target_evidence =
      schema.target ? types.type_evidence[*schema.target] : table::TypeEvidence();
  parsing.plan =
      table::ParsePlan::make_for_model(schema, target_evidence, columns, na_label_columns, labels);
  resolve_formats(schema, parsing);
  return types;
}

void SegmentedTable::resolve_formats(const table::Schema& schema, ParseSpec& parsing) {
  if (get_resident_segment() != nullptr) return;
  bool needs_format_scan = false;
  for (std::size_t field_index = 0; field_index < parsing.plan.columns.size(); ++field_index) {
    const Column& column = parsing.plan.columns[field_index];
    const table::Field& field = schema.fields[field_index];
    // The value of a number or date that is stored as a token may depend on other cells.
    const bool has_formatted_values = field.count_token_cells(table::CellType::number) > 0 ||
                                      field.count_token_cells(table::CellType::date) > 0;
    needs_format_scan |=
        column.is_quantity()
            ? has_formatted_values || !column.unit.empty() || column.kind == ColumnKind::time
            : field_index == schema.target && parsing.plan.is_for_fit;
  }
  if (needs_format_scan) parsing.plan.apply_format_evidence(schema, reduce(FormatScan{parsing}));
}

}  // namespace gradfit::model
