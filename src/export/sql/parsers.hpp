#pragma once

#include <optional>
#include <string>

#include "export/cell_format.hpp"
#include "export/sql/query.hpp"

/// The SQL counterparts of the parsers in c_values.h.in. Each takes a reference to `text`, which is
/// trimmed and in lower case, and returns an expression that is NULL if the text is invalid.
namespace gradfit::exporting::sql {

/// `cell` is `text` before the replacements of `format`. The result may be infinite or NaN.
std::string parse_number(const ColumnScope& scope, const std::string& text, const std::string& cell,
                         const CellFormat& format);

/// The result is in days since 1970.
std::string parse_date(const ColumnScope& scope, const std::string& text,
                       std::optional<DateOrder> order);

/// Like `parse_date`, but only for ISO 8601, with the database's own conversion. It needs
/// `Dialect::local_seconds`.
std::string parse_iso_date(const ColumnScope& scope, const std::string& text);

/// The result is in hours.
std::string parse_time(const ColumnScope& scope, const std::string& text);

}  // namespace gradfit::exporting::sql
