#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "export/sql/dialect.hpp"

namespace gradfit::exporting::sql {

/// Joins `terms` with the operator `operation`. A long list is grouped in parentheses, because the
/// databases limit the depth of an expression.
std::string join_terms(std::span<const std::string> terms, std::string_view operation);

/// A table of constants in a query. Its first column is the key.
struct ConstantTable {
  std::string name;
  std::vector<std::string> columns;  ///< Quoted names.
};

/// Builds a query as a chain of common table expressions (stages), each of which computes named
/// values from those of earlier stages. The row order is preserved.
///
/// An expression refers to a value through the opaque reference that a member function returned.
/// A reference is delimited by NUL characters, which no name or string of a model contains.
class Query {
 public:
  /// `table` is the quoted name of the input table.
  Query(const Dialect& dialect, std::string table) : dialect_(dialect), table_(std::move(table)) {}

  [[nodiscard]] const Dialect& get_dialect() const { return dialect_; }

  /// Puts all later values in new stages, which are named after `name`.
  void start_section(std::string_view name);

  /// Returns a reference to `column` of the input table.
  std::string read_input(const std::string& column);
  /// Returns a reference to the constant `name`. The first call defines it as `expression`.
  std::string define_constant(const std::string& name, const std::string& expression);
  /// Returns a reference to `expression`. The value's name is `name` and `suffix`, made unique.
  std::string define_value(std::string_view name, std::string_view suffix, std::string expression);

  /// Defines a table whose columns are named `name` and each of `suffixes`. Each of `rows` is a
  /// list of literals. Unless `has_unique_keys`, one row is kept of those with equal keys.
  ConstantTable define_table(std::string_view name, std::span<const std::string> suffixes,
                             std::span<const std::string> rows, bool has_unique_keys);
  /// Joins `table` on the expression `key`, which must use a defined value. Returns references to
  /// the table's columns, which are NULL where no row has the key. They keep their names, so their
  /// last use must precede the next join of `table`.
  std::vector<std::string> join_table(const ConstantTable& table, const std::string& key);

  /// Sets the items of the final SELECT. No value may be defined afterwards.
  void set_result(std::vector<std::string> items);
  /// Returns the number of items of the widest SELECT.
  [[nodiscard]] std::size_t count_max_columns() const;
  [[nodiscard]] std::string format_sql() const;

 private:
  struct Value {
    std::string name;  ///< Quoted.
    std::string expression;
    std::size_t stage = 0;
    bool is_input = false;      ///< Whether the first stage can use `expression` directly.
    std::size_t end_stage = 0;  ///< The last stage that uses it. All before it must return it.
  };
  struct Stage {
    std::string name;
    std::vector<std::string> joins = {};
  };

  std::string make_unique_name(std::string_view name, std::string_view suffix);
  /// Returns the first stage of the current section in which `expression` can be evaluated.
  [[nodiscard]] std::size_t find_first_stage(std::string_view expression) const;
  /// Creates `stage` if it is new, and makes the values in `expression` available to it.
  void add_to_stage(std::string_view expression, std::size_t stage);
  void mark_references(std::string_view expression, std::size_t stage);
  std::string add_value(Value value);
  /// Replaces the references in `expression` with their names in `stage`.
  [[nodiscard]] std::string resolve_references(std::string_view expression,
                                               std::size_t stage) const;
  [[nodiscard]] std::string format_stage(std::size_t stage) const;

  const Dialect& dialect_;
  std::string table_;
  std::vector<Value> values_;
  std::vector<Stage> stages_;
  std::vector<std::string> table_definitions_;
  std::vector<std::string> result_items_;
  std::string section_name_;
  std::size_t section_stage_ = 0;  ///< The first stage of the current section.
  std::string row_index_;          ///< A reference, defined by the first join.
  std::map<std::string, std::string> inputs_;
  std::map<std::string, std::string> constants_;
  std::map<std::string, std::size_t> value_name_counts_;
  std::map<std::string, std::size_t> stage_name_counts_;
};

/// Defines values of a query that are named after one column, such as `"day (hour)"`.
struct ColumnScope {
  Query& query;
  const Dialect& dialect;
  std::string_view column_name;

  /// Returns a reference to the expression `fmt::format(pattern, arguments...)`.
  template <class... Arguments>
  std::string define_value(std::string_view role, fmt::format_string<const Arguments&...> pattern,
                           const Arguments&... arguments) const {
    return define_value(role, fmt::format(pattern, arguments...));
  }
  [[nodiscard]] std::string define_value(std::string_view role, std::string expression) const {
    return query.define_value(column_name, fmt::format(" ({})", role), std::move(expression));
  }
};

}  // namespace gradfit::exporting::sql
