#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "gradfit/export.hpp"

namespace gradfit::exporting::sql {

/// A fragment of SQL with the placeholders {0} and {1}. It is empty if a dialect has no such SQL.
struct Pattern {
  std::string_view text;

  explicit operator bool() const { return !text.empty(); }
  template <class... Arguments>
  std::string operator()(const Arguments&... arguments) const {
    return fmt::format(fmt::runtime(text), arguments...);
  }
};

/// Reads a cell {0} whose SQL type needs no parsing. Both patterns compile for text as well.
struct TypedReader {
  Pattern has_type = {};
  Pattern value = {};
};

enum class StringSyntax : std::uint8_t {
  standard,       ///< A quote is doubled.
  escape_prefix,  ///< The same, but a backslash is doubled too, and then needs the prefix `E`.
  backslash,      ///< A backslash escapes a quote, a backslash and the brace of `${`.
};

/// Everything that differs between the databases. The defaults are what most of them accept.
struct Dialect {
  std::string_view title;

  char identifier_quote = '"';
  StringSyntax string_syntax = StringSyntax::standard;
  bool ignores_name_case = true;
  std::size_t max_name_size = SIZE_MAX;     ///< In bytes. A longer identifier is truncated.
  std::size_t max_column_count = SIZE_MAX;  ///< Of one SELECT.

  Pattern source = {"{0}"};  ///< Reads the table {0} in its row order.
  std::string_view row_index = "row_number() OVER ()";
  /// The first item and the last clause of a stage. They stop the optimizer from inlining each
  /// expression at every use, which grows exponentially with the number of stages.
  std::string_view barrier_item = {};
  std::string_view barrier_clause = {};
  /// Whether the planner's row estimate falls with each stage, until a join builds no index. A
  /// union with an empty selection from the input table restores it.
  bool underestimates_row_count = false;

  Pattern to_text = {"CAST({0} AS TEXT)"};
  Pattern trim_whitespace = {};  ///< Removes `whitespace_characters`.
  Pattern trim_left = {"ltrim({0}, {1})"};
  Pattern trim_right = {"rtrim({0}, {1})"};
  Pattern find_text = {"instr({0}, {1})"};
  Pattern matches_regex = {};  ///< If empty, the dialect has GLOB.
  Pattern make_array = {};
  Pattern array_contains = {};  ///< Whether the array {0} contains {1}.
  Pattern greatest = {"greatest({0})"};

  Pattern double_literal = {"{0}"};  ///< Gives the literal {0} the type double.
  /// Whether floating-point overflow and underflow abort the query.
  bool has_range_errors = false;
  bool rounds_to_integer_type = false;  ///< Whether `floor` and `ceil` return a 64-bit integer.
  /// Whether a query fails to compile if it casts a column of booleans or dates to a double.
  bool has_strict_casts = false;
  /// Whether the optimizer removes the branches for the types that a column does not have.
  bool folds_type_tests = false;
  /// Whether every column is parsed in all the formats of docs/export.md, instead of only in those
  /// of its training cells.
  bool parses_all_formats = false;

  /// `number.value` also converts text for which `is_number_text` holds. It may give NULL.
  TypedReader number;
  Pattern is_number_text;
  TypedReader date = {};  ///< In days since 1970.
  TypedReader time = {};  ///< In hours.
  /// Convert ISO 8601 text without and with a UTC offset to seconds since 1970.
  Pattern local_seconds = {};
  Pattern zoned_seconds = {};
  /// Whether the day of such text exists. If empty, the conversions give NULL where it does not.
  Pattern is_calendar_date = {};
  std::string_view group_reference = "\\";  ///< Precedes a group's number in `regexp_replace`.

  [[nodiscard]] std::string quote_string(std::string_view text) const;
  /// Throws `Error` if the database cannot express `name`.
  [[nodiscard]] std::string quote_identifier(std::string_view name) const;
  /// Returns an expression for `text` as the database's `lower` converts it. `text` must be in
  /// ASCII lower case.
  [[nodiscard]] std::string quote_lower_string(std::string_view text) const;
  /// Returns whether `text` matches `glob`, whose special characters are `*`, `?` and `[...]`.
  [[nodiscard]] std::string match_glob(std::string_view text, std::string_view glob) const;
  /// Throws `Error` if two of `names` differ, but are the same identifier in the database.
  void check_distinct_names(std::span<const std::string> names, bool ignores_case) const;
};

/// Returns the description of `dialect`, or of the SQL that both SQLite and DuckDB run.
const Dialect& get_dialect(std::optional<SqlDialect> dialect);

/// Returns the longest prefix of `text` that has at most `max_size` bytes and is valid UTF-8.
std::string_view truncate_name(std::string_view text, std::size_t max_size);

}  // namespace gradfit::exporting::sql
