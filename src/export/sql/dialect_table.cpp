#include <algorithm>
#include <array>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "export/sql/dialect.hpp"

namespace gradfit {
namespace exporting::sql {
namespace {

constexpr std::size_t sqlite_max_column_count = 2000;  // The default of SQLITE_MAX_COLUMN.

constexpr Dialect sqlite_dialect{
    .title = "SQLite",
    .max_column_count = sqlite_max_column_count,
    .barrier_clause = "LIMIT -1 OFFSET 0",
    .underestimates_row_count = true,
    .trim_whitespace = {"trim({0}, char(32, 9, 10, 13))"},
    .make_array = {"json_array({0})"},
    .array_contains = {"{1} IN (SELECT value FROM json_each({0}))"},
    .greatest = {"max({0})"},
    .number = {{"typeof({0}) IN ('integer', 'real')"}, {"CAST({0} AS REAL)"}},
    // The cast converts any prefix, whereas the comparison converts only a well-formed number.
    .is_number_text = {"CAST({0} AS NUMERIC) = {0}"},
};

constexpr Dialect duckdb_dialect{
    .title = "DuckDB",
    .to_text = {"{0}::TEXT"},
    .trim_whitespace = {R"(trim({0}, E' \t\n\r'))"},
    .matches_regex = {"regexp_matches({0}, {1})"},
    .make_array = {"[{0}]"},
    .array_contains = {"list_contains({0}, {1})"},
    .folds_type_tests = true,
    .number = {{"typeof({0})[:4] NOT IN ('VARC', 'ENUM')"}, {"TRY_CAST({0} AS DOUBLE)"}},
    // The cast accepts 1_0 and +-1.
    .is_number_text = {"NOT regexp_matches({0}, '_|[+]-')"},
    .date =
        {{"typeof({0}) SIMILAR TO 'DATE|TIMESTAMP.*'"},
         {"CASE WHEN typeof({0}) = 'DATE' THEN epoch(TRY_CAST({0} AS DATE))\n"
          "      WHEN typeof({0}) LIKE '%ZONE' THEN epoch_us(TRY_CAST({0} AS TIMESTAMPTZ)) / 1e6\n"
          "      ELSE epoch(TRY_CAST({0} AS TIMESTAMP)) END / 86400"}},
    .time = {{"typeof({0}) IN ('TIME', 'INTERVAL')"},
             {"CASE typeof({0}) WHEN 'TIME' THEN epoch(TRY_CAST({0} AS TIME))\n"
              "      ELSE epoch(TRY_CAST({0} AS INTERVAL)) END / 3600"}},
    .local_seconds = {"epoch_us(TRY_CAST({0} AS TIMESTAMP)) / 1e6"},
    .zoned_seconds = {"epoch_us(TRY_CAST({0} AS TIMESTAMPTZ)) / 1e6"},
};

constexpr Dialect postgresql_dialect{
    .title = "PostgreSQL",
    .string_syntax = StringSyntax::escape_prefix,
    .ignores_name_case = false,
    .max_name_size = 63,       // NAMEDATALEN - 1
    .max_column_count = 1664,  // MaxTupleAttributeNumber
    // The planner would otherwise parse the rows in parallel, which reorders them.
    .source = {"(SELECT * FROM {0} OFFSET 0)"},
    .barrier_clause = "OFFSET 0",
    .to_text = {"{0}::TEXT"},
    .trim_whitespace = {R"(btrim({0}, E' \t\n\r'))"},
    .find_text = {"strpos({0}, {1})"},
    .matches_regex = {"{0} ~ {1}"},
    .make_array = {"ARRAY[{0}]"},
    .array_contains = {"{1} = ANY({0})"},
    .double_literal = {"{0}::FLOAT8"},
    .has_range_errors = true,
    .has_strict_casts = true,
    .number = {{"pg_typeof({0}) IN ('int2', 'int4', 'int8', 'float4', 'float8', 'numeric')"},
               {"{0}::FLOAT8"}},
    // Before version 16, only a silent JSON path can try a cast. The cast accepts 0x10.
    .is_number_text =
        {"{0} !~* 'x' AND jsonb_path_exists(to_jsonb({0}), '$.double()', silent => true)"},
    .date = {{"pg_typeof({0}) IN ('date', 'timestamp', 'timestamptz')"},
             {"CASE WHEN pg_typeof({0}) = 'timestamptz'::REGTYPE\n"
              "      THEN extract(epoch FROM {0}::TEXT::TIMESTAMPTZ)\n"
              "      ELSE extract(epoch FROM {0}::TEXT::TIMESTAMP) END::FLOAT8 / 86400"}},
    .local_seconds = {"extract(epoch FROM {0}::TIMESTAMP)::FLOAT8"},
    .zoned_seconds = {"extract(epoch FROM {0}::TIMESTAMPTZ)::FLOAT8"},
    // The last expression matches the leap years.
    .is_calendar_date =
        {"{0} !~ '^0000|^....-(0?2-3[01]|(0?[469]|11)-31)' AND ({0} !~ '^....-0?2-29'\n"
         "      OR {0} ~ '^(..(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)')"},
};

constexpr Dialect spark_dialect{
    .title = "Spark",
    .identifier_quote = '`',
    .string_syntax = StringSyntax::backslash,
    // With spark.sql.caseSensitive it does not, and without it Spark reports the ambiguity.
    .ignores_name_case = false,
    .row_index = "monotonically_increasing_id()",
    .to_text = {"CAST({0} AS STRING)"},
    .trim_whitespace = {R"(btrim({0}, ' \t\n\r'))"},
    .trim_left = {"trim(LEADING {1} FROM {0})"},
    .trim_right = {"trim(TRAILING {1} FROM {0})"},
    .matches_regex = {"rlike({0}, {1})"},
    .make_array = {"array({0})"},
    .array_contains = {"array_contains({0}, {1})"},
    .rounds_to_integer_type = true,
    .has_strict_casts = true,
    .number = {{"rlike(typeof({0}), 'int$|^(float|double|decimal)')"}, {"try_cast({0} AS DOUBLE)"}},
    // The cast accepts Java's literals, such as 1d and 0x1p3.
    .is_number_text = {"NOT rlike({0}, '(?i)[dfx]')"},
    .date =
        {{"rlike(typeof({0}), '^(date|timestamp)')"},
         {"CASE typeof({0}) WHEN 'timestamp' THEN unix_micros(try_cast({0} AS TIMESTAMP)) / 1e6\n"
          "      ELSE CAST(try_cast(CAST({0} AS STRING) AS TIMESTAMP_NTZ)\n"
          "        - TIMESTAMP_NTZ '1970-01-01' AS DECIMAL(20, 6)) END / 86400"}},
    .time = {{"typeof({0}) = 'interval day to second'"},
             {"CAST(CAST(try_cast(CAST({0} AS STRING) AS INTERVAL DAY TO SECOND)\n"
              "      AS DECIMAL(20, 6)) AS DOUBLE) / 3600"}},
    // Unlike the subtraction, timestampdiff depends on the session's daylight saving time.
    .local_seconds = {"CAST(CAST(try_cast({0} AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01'\n"
                      "        AS DECIMAL(20, 6)) AS DOUBLE)"},
    .zoned_seconds = {"unix_micros(try_cast({0} AS TIMESTAMP)) / 1e6"},
    .group_reference = "$",
};

/// Only SQLite writes the names of types in lower case.
constexpr Dialect portable_dialect{
    .title = "SQLite and DuckDB",
    .max_column_count = sqlite_max_column_count,
    // SQLite does not flatten a subquery with a window function, and DuckDB removes an unused one.
    .barrier_item = "row_number() OVER () AS gradfit_barrier",
    .underestimates_row_count = true,
    // The two have no common escape for control characters.
    .trim_whitespace = {"trim({0}, CASE typeof(0) WHEN 'integer' THEN CAST(x'20090a0d' AS TEXT) "
                        "ELSE printf(' %c%c%c', 9, 10, 13) END)"},
    .greatest = {},
    .folds_type_tests = true,
    .parses_all_formats = true,
    .number =
        {{"rtrim(ltrim(typeof({0}), 'U'), '(0123456789,)') IN ('integer', 'real', 'BOOLEAN',\n"
          "      'TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'FLOAT', 'DOUBLE', 'DECIMAL')"},
         {"CAST({0} AS DOUBLE)"}},
    // SQLite casts invalid text to its numeric prefix, and DuckDB aborts the query. {0} always
    // starts with a sign, because all formats are parsed.
    .is_number_text =
        {"({0} GLOB '?[0-9]*' OR {0} GLOB '?.[0-9]*') AND {0} NOT LIKE '%.%.%' AND {0} GLOB "
         "'*[0-9.]'\n"
         "      AND rtrim(ltrim(substr({0}, 2), '0123456789.'), '0123456789') IN ('', 'e', 'e+', "
         "'e-')"},
    .date = {{"typeof({0}) = 'DATE'"},
             {"CASE WHEN CAST({0} AS DATE) BETWEEN '0001-01-01' AND '9999-12-31'\n"
              "      THEN CAST(CAST({0} AS DATE) - CAST('1970-01-01' AS DATE) AS DOUBLE) END"}},
};

/// In the order of `SqlDialect`.
constexpr auto named_dialects = std::to_array<std::pair<std::string_view, const Dialect*>>({
    {"sqlite", &sqlite_dialect},
    {"duckdb", &duckdb_dialect},
    {"postgresql", &postgresql_dialect},
    {"spark", &spark_dialect},
});

}  // namespace

const Dialect& get_dialect(std::optional<SqlDialect> dialect) {
  return dialect ? *named_dialects.at(std::to_underlying(*dialect)).second : portable_dialect;
}

}  // namespace exporting::sql

SqlDialect parse_sql_dialect(std::string_view name) {
  const auto& dialects = exporting::sql::named_dialects;
  const auto* found =
      std::ranges::find(dialects, name, [](const auto& entry) { return entry.first; });
  if (found == dialects.end())
    fail("the dialect must be sqlite, duckdb, postgresql or spark, not {}", quote(name));
  return static_cast<SqlDialect>(found - dialects.begin());
}

}  // namespace gradfit
