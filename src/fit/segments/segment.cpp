#include "fit/segments/segment.hpp"

#include "design/terms.hpp"

namespace gradfit::model {

const std::vector<Column>& Segment::resolve_values(const ParseSpec& parsing) {
  if (!columns_) columns_ = table::resolve_values(table, parsing.options, parsing.plan);
  return *columns_;
}

const table::Targets& Segment::extract_targets(const ParseSpec& parsing) {
  if (has_targets_) return rows.targets;
  rows.targets = table::extract_targets(table, parsing.plan, resolve_values(parsing), thread_pool);
  rows.features.x = {table.row_count, 0, {}};
  has_targets_ = true;
  return rows.targets;
}

design::InputWarnings Segment::encode_features(const ParseSpec& parsing,
                                               const EncodingSpec& encoding,
                                               const EncodingLookups& lookups) {
  const std::span<const Column> columns = encoding.columns;
  extract_targets(parsing);
  design::InputWarnings input_warnings;
  if (table.row_count == 0) return input_warnings;
  if (table.sparse && lookups.feature_index_map != nullptr) {
    lookups.feature_index_map->renumber_columns(*table.sparse);
  } else if (table.sparse) {
    table::FeatureIndexMap(parsing.libsvm_indices.value(), table.sparse->columns.size())
        .renumber_columns(*table.sparse);
  }
  design::match_levels(table, columns, lookups.level_indices, thread_pool);
  if (!parsing.plan.is_for_fit) input_warnings = {table, columns, thread_pool};
  // A model that was fitted on arrays has no design. A sparse table needs none.
  std::optional<DesignInfo> default_design;
  if (encoding.design.terms.empty() && !table.sparse)
    default_design = design::make_default_design(columns);
  rows.features =
      design::encode_features(table, columns, default_design ? *default_design : encoding.design,
                              thread_pool, lookups.coded_columns);
  return input_warnings;
}

const SplitRows& Segment::assign_rows(const BatchSplitter& splitter) {
  // `std::make_unique` would need a move constructor, which `RowAssignment` does not have.
  if (!rows.assignment)  // NOLINTNEXTLINE(modernize-make-unique)
    rows.assignment.reset(
        new RowAssignment(splitter.assign_rows(rows.get_data(), index, rows.targets.split_keys)));
  rows.assignment->rows.data.x = rows.features.x;
  return rows.assignment->rows;
}

}  // namespace gradfit::model
