#include "export/sql/query.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/unicode.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Splits `expression` into SQL text, at even indices, and the indices of values.
auto split_at_references(std::string_view expression) {
  return expression | std::views::split('\0') |
         std::views::transform([](auto part) { return std::string(std::from_range, part); });
}

std::vector<std::size_t> list_references(std::string_view expression) {
  std::vector<std::size_t> indices;
  for (const auto [position, part] : split_at_references(expression) | std::views::enumerate) {
    if (position % 2 == 1) indices.push_back(std::stoul(part));
  }
  return indices;
}

/// Returns a query for `rows`, each of which is a list of literals.
std::string format_rows(std::span<const std::string> rows) {
  // SQLite's 16-bit estimate of the size of VALUES overflows, and a join then builds no index.
  constexpr std::ptrdiff_t max_chunk_size = 5000;
  std::vector<std::string> chunks;
  for (const auto chunk : rows | std::views::chunk(max_chunk_size))
    chunks.push_back(
        fmt::format("SELECT * FROM (VALUES\n    ({})) AS chunk", fmt::join(chunk, "),\n    (")));
  return fmt::format("{}", fmt::join(chunks, "\n  UNION ALL "));
}

}  // namespace

std::string join_terms(std::span<const std::string> terms, std::string_view operation) {
  constexpr std::size_t max_group_size = 50;  // Five levels stay below SQLite's depth of 1,000.
  const std::string separator = fmt::format("\n    {} ", operation);
  if (terms.size() <= max_group_size) return fmt::format("{}", fmt::join(terms, separator));
  std::vector<std::string> groups;
  for (const auto group : terms | std::views::chunk(max_group_size))
    groups.push_back(fmt::format("({})", fmt::join(group, separator)));
  return join_terms(groups, operation);
}

void Query::start_section(std::string_view name) {
  section_name_ = fmt::format("gradfit_{}", name);
  section_stage_ = stages_.size();
}

std::string Query::make_unique_name(std::string_view name, std::string_view suffix) {
  const auto format_name = [&](const std::string& ending) {
    const std::string_view kept_ending = truncate_name(ending, dialect_.max_name_size);
    return fmt::format("{}{}", truncate_name(name, dialect_.max_name_size - kept_ending.size()),
                       kept_ending);
  };
  std::string result = format_name(std::string(suffix));
  // `normalize_text` folds the case of more letters than any of the databases.
  std::size_t& count = value_name_counts_[normalize_text(result)];
  while (++count > 1) {
    result = format_name(fmt::format("{} {}", suffix, count));
    if (value_name_counts_.emplace(normalize_text(result), 1).second) break;
  }
  return dialect_.quote_identifier(result);
}

std::size_t Query::find_first_stage(std::string_view expression) const {
  std::size_t stage = section_stage_;
  for (const std::size_t index : list_references(expression)) {
    if (!values_[index].is_input) stage = std::max(stage, values_[index].stage + 1);
  }
  return stage;
}

void Query::mark_references(std::string_view expression, std::size_t stage) {
  for (const std::size_t index : list_references(expression))
    values_[index].end_stage = std::max(values_[index].end_stage, stage);
}

void Query::add_to_stage(std::string_view expression, std::size_t stage) {
  if (stage == stages_.size()) {
    const std::size_t count = ++stage_name_counts_[section_name_];
    stages_.push_back({count == 1 ? section_name_ : fmt::format("{}_{}", section_name_, count)});
  }
  mark_references(expression, stage);
}

std::string Query::add_value(Value value) {
  if (!value.is_input) add_to_stage(value.expression, value.stage);
  values_.push_back(std::move(value));
  return '\0' + std::to_string(values_.size() - 1) + '\0';
}

std::string Query::read_input(const std::string& column) {
  std::string& reference = inputs_[column];
  if (!reference.empty()) return reference;
  // The name is qualified, because SQLite treats an unknown unqualified one as a string literal.
  std::string expression = "source." + dialect_.quote_identifier(column);
  return reference =
             add_value({make_unique_name(column, " (raw)"), std::move(expression), 0, true});
}

std::string Query::define_constant(const std::string& name, const std::string& expression) {
  std::string& reference = constants_[name];
  if (reference.empty()) reference = add_value({make_unique_name(name, ""), expression});
  return reference;
}

std::string Query::define_value(std::string_view name, std::string_view suffix,
                                std::string expression) {
  const std::size_t stage = find_first_stage(expression);
  return add_value({make_unique_name(name, suffix), std::move(expression), stage});
}

ConstantTable Query::define_table(std::string_view name, std::span<const std::string> suffixes,
                                  std::span<const std::string> rows, bool has_unique_keys) {
  ConstantTable table{fmt::format("gradfit_table_{}", table_definitions_.size() + 1), {}};
  for (const std::string& suffix : suffixes)
    table.columns.push_back(make_unique_name(name, suffix));
  const auto format_definition = [&](const std::string& table_name, const std::string& body) {
    return fmt::format("{}({}) AS (\n  {}\n)", table_name, fmt::join(table.columns, ", "), body);
  };
  const std::string values = format_rows(rows);
  table_definitions_.push_back(
      has_unique_keys
          ? format_definition(table.name, values)
          : format_definition(table.name + "_rows", values) + ",\n" +
                format_definition(
                    table.name,
                    fmt::format("SELECT {0}, min({1}) FROM {2}_rows GROUP BY {0}", table.columns[0],
                                fmt::join(table.columns | std::views::drop(1), "), min("),
                                table.name)));
  return table;
}

std::vector<std::string> Query::join_table(const ConstantTable& table, const std::string& key) {
  constexpr std::size_t max_join_count = 63;  // SQLite joins at most 64 tables.
  row_index_ = define_constant("row_index", std::string(dialect_.row_index));
  std::size_t stage = find_first_stage(key);
  while (stage < stages_.size() && stages_[stage].joins.size() == max_join_count) ++stage;
  add_to_stage(key, stage);
  stages_[stage].joins.push_back(
      fmt::format("\n  LEFT JOIN {} ON {} = {}", table.name, table.columns[0], key));
  std::vector<std::string> references;
  references.reserve(table.columns.size());
  for (const std::string& column : table.columns)
    references.push_back(add_value({column, column, stage}));
  return references;
}

void Query::set_result(std::vector<std::string> items) {
  result_items_ = std::move(items);
  for (const std::string& item : result_items_) mark_references(item, stages_.size());
  mark_references(row_index_, stages_.size());
}

std::size_t Query::count_max_columns() const {
  std::vector<std::size_t> counts(stages_.size(), dialect_.barrier_item.empty() ? 0 : 1);
  for (const Value& value : values_) {
    for (std::size_t stage = value.stage; stage < value.end_stage; ++stage) ++counts[stage];
  }
  return std::max(std::ranges::max(counts), result_items_.size() + (row_index_.empty() ? 0 : 1));
}

std::string Query::resolve_references(std::string_view expression, std::size_t stage) const {
  std::string text;
  for (const auto [position, part] : split_at_references(expression) | std::views::enumerate) {
    if (position % 2 == 0) {
      text += part;
    } else {
      const Value& value = values_[std::stoul(part)];
      text += stage == 0 ? value.expression : value.name;
    }
  }
  return text;
}

std::string Query::format_stage(std::size_t stage) const {
  std::vector<std::string> copied_names;
  std::vector<std::string> items;
  if (!dialect_.barrier_item.empty()) copied_names.emplace_back(dialect_.barrier_item);
  for (const Value& value : values_) {
    // A stage returns only the values that are still needed, because its width is limited.
    if (stage < value.stage || stage >= value.end_stage) continue;
    if (stage > value.stage) {
      copied_names.push_back(value.name);
      continue;
    }
    std::string item = resolve_references(value.expression, stage);
    if (value.expression != value.name) item += " AS " + value.name;
    // The first stage lists its constants first.
    const bool is_constant = stage == 0 && !value.is_input && !value.expression.contains('\0');
    items.insert(is_constant ? items.begin() : items.end(), item);
  }
  const std::size_t column_count = copied_names.size() + items.size();
  if (!copied_names.empty())
    items.insert(items.begin(), fmt::format("{}", fmt::join(copied_names, ", ")));
  std::string from = stage == 0 ? dialect_.source(table_) + " AS source" : stages_[stage - 1].name;
  for (const std::string& join : stages_[stage].joins) from += resolve_references(join, stage);
  if (dialect_.underestimates_row_count && stage > 0 && stage + 1 < stages_.size() &&
      !stages_[stage + 1].joins.empty()) {
    from +=
        fmt::format("\n  UNION ALL SELECT {} FROM {} WHERE 1 = 0",
                    fmt::join(std::vector<std::string_view>(column_count, "NULL"), ", "), table_);
  }
  if (!dialect_.barrier_clause.empty()) from += fmt::format(" {}", dialect_.barrier_clause);
  return fmt::format("{} AS (\n  SELECT\n    {}\n  FROM {}\n)", stages_[stage].name,
                     fmt::join(items, ",\n    "), from);
}

std::string Query::format_sql() const {
  std::vector<std::string> definitions = table_definitions_;
  for (std::size_t stage = 0; stage < stages_.size(); ++stage)
    definitions.push_back(format_stage(stage));
  const std::string& last_name = stages_.back().name;
  // A join may reorder the rows. The name is qualified, because a kept column may have it too.
  const std::string order =
      row_index_.empty() ? "" : fmt::format(" ORDER BY {}.{}", last_name, row_index_);
  return fmt::format(
      "WITH {}\n{}", fmt::join(definitions, ",\n"),
      resolve_references(fmt::format("SELECT\n  {}\nFROM {}{};\n",
                                     fmt::join(result_items_, ",\n  "), last_name, order),
                         stages_.size()));
}

}  // namespace gradfit::exporting::sql
