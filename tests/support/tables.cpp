#include "support/tables.hpp"

#include <fmt/format.h>

#include <array>

#include "core/rows.hpp"
#include "fit/segments/local_table.hpp"
#include "fit/tables/learn_design.hpp"

namespace gradfit::test {

PreparedTable prepare_table(std::span<const Source> sources, const Options& options) {
  ThreadPool thread_pool(options.threads.value_or(3));
  model::LocalTable local(sources, options, {}, thread_pool, false);
  model::ParseSpec parsing{options};
  const table::Schema schema =
      local.plan_fit_parsing(parsing, table::TargetKind::numbers_or_labels).schema;
  model::TargetScan::Result target_scan = local.reduce(model::TargetScan{parsing, {}});
  const std::size_t row_count = target_scan.validate_rows(schema, parsing.plan).row_count;
  Model fitted;
  std::vector<Column>& columns = fitted.columns = std::move(target_scan.columns);
  apply_encoder_stats(schema, local.reduce(model::EncoderStatsScan{parsing, {}}), columns,
                      thread_pool);
  model::learn_design(local, schema, {parsing, {}, {}}, fitted);
  model::Segment& segment = *local.get_resident_segment();
  const auto& [targets, features, assignment] = segment.rows;
  PreparedTable result{row_count,
                       schema.fields[schema.target.value()].name,
                       columns,
                       fitted.features,
                       {},
                       targets.y,
                       targets.labels,
                       targets.weights};
  segment.encode_features({parsing, columns, fitted.design});
  check_structure(features.x, thread_pool);
  result.x.resize(row_count * features.x.columns);
  RowReader reader(features.x);
  for (std::size_t i = 0; i < row_count; ++i) {
    const Row row = reader[i];
    for (std::size_t k = 0; k < row.values.size(); ++k)
      result.x[i * features.x.columns + row.get_column(k)] = row.values[k];
  }
  return result;
}

PreparedTable prepare_table(std::string_view text, const Options& options) {
  return prepare_table(std::array{Source::text(text, "data.txt")}, options);
}

std::string get_table_error(std::string_view text, const Options& options) {
  try {
    prepare_table(text, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

std::string make_csv(const std::vector<std::string>& cells) {
  std::string text = "a,y\n";
  for (const std::string& cell : cells) text += fmt::format("\"{}\",1\n", cell);
  return text;
}

std::vector<double> parse_column(const std::vector<std::string>& cells, const Options& options) {
  const PreparedTable table = prepare_table(make_csv(cells), options);
  std::vector<double> values;
  values.reserve(table.row_count);
  for (std::size_t i = 0; i < table.row_count; ++i)
    values.push_back(table.x[i * table.features.size()]);
  return values;
}

Model fit_text(std::string_view text, const Options& options) {
  return fit_table(std::array{Source::text(text, "data.txt")}, options).model;
}

Predictions predict_text(const Model& model, std::string_view text, const Options& options) {
  return predict_table(model, std::array{Source::text(text, "new.txt")}, options);
}

}  // namespace gradfit::test
