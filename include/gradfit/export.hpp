#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/model.hpp"

/// Export of a model as source code that parses raw columns and predicts without gradfit.
/// docs/export.md describes the generated code and the cell formats that it accepts.
namespace gradfit {

/// The database that a query is written for.
enum class SqlDialect { sqlite, duckdb, postgresql, spark };

/// Returns the dialect whose enumerator is `name`. Throws `Error` if there is none.
SqlDialect parse_sql_dialect(std::string_view name);

/// Returns one query that predicts each row of `table`, in order. `table` may be qualified with a
/// schema, as in `sales.orders`. The result has the input columns named in `keep`, then the columns
/// of `write_predictions`, which are NULL if a cell cannot be parsed. With a `dialect`, the query
/// parses only the formats of the training cells. Without one, it runs in SQLite and DuckDB, and
/// parses every supported format.
///
/// Throws `Error` if `table` is empty, a name or label contains a NUL character, the training cells
/// had a format that the exported code cannot parse, or the names or the number of the columns
/// exceed the limits of the database.
std::string to_sql(const Model& model, const std::string& table = "data",
                   const std::vector<std::string>& keep = {},
                   std::optional<SqlDialect> dialect = {});

/// Returns a self-contained header, for C99 and C++, that defines `<prefix>_predict`. All its
/// identifiers start with `prefix`.
///
/// Throws `Error` unless `prefix` is an ASCII letter followed by letters, digits or underscores,
/// and for the NUL characters and formats that `to_sql` rejects.
std::string to_c(const Model& model, const std::string& prefix = "gradfit");

}  // namespace gradfit
