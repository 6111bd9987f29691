#include <fmt/format.h>

#include "export/sql/parsers.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Returns an expression for `text` with `+` or `-` as its first character.
std::string normalize_sign(const std::string& text, const std::string& cell,
                           const CellFormat& format) {
  const std::string dash_zero =
      format.has_dash_zero ? fmt::format(" WHEN {} = '-' AND {} <> '-' THEN '+0'", text, cell) : "";
  return fmt::format(
      "CASE WHEN {0} = 'true' THEN '+1' WHEN {0} = 'false' THEN '+0'{1}\n"
      "      WHEN {0} LIKE '(%)' THEN '-' || trim(substr({0}, 2, length({0}) - 2))\n"
      "      WHEN substr({0}, 1, 1) IN ('+', '-') THEN substr({0}, 1, 1) || ltrim(substr({0}, 2)) "
      "ELSE '+' || {0} END",
      text, dash_zero);
}

/// Removes thousands separators if the groups are valid, and makes the decimal separator a point.
std::string normalize_separators(const Dialect& dialect, const std::string& text, char decimal) {
  const char grouping = decimal == '.' ? ',' : '.';
  const std::string separator = fmt::format("[{} ']", grouping);
  const auto match_glob = [&](const std::string& subject, const Pattern& glob) {
    return dialect.match_glob(subject, glob(separator, decimal));
  };
  const std::string ungrouped = fmt::format(
      "CASE WHEN {1}\n      AND NOT ({2} OR {3}\n        OR {4} OR {5})\n"
      "      THEN replace(replace(replace({0}, '{6}', ''), ' ', ''), {7}, '') ELSE {0} END",
      text, match_glob(text + " || 'e'", {"?[1-9]*{0}[0-9][0-9][0-9][{1}e]*"}),
      match_glob(text, {"*[0-9][0-9][0-9][0-9]*{0}*"}), match_glob(text, {"*{0}{0}*"}),
      match_glob(text, {"*{0}?{0}*"}), match_glob(text, {"*[{1}e]*{0}*"}), grouping,
      dialect.quote_string("'"));
  return decimal == '.' ? ungrouped : fmt::format("replace({}, ',', '.')", ungrouped);
}

}  // namespace

std::string parse_number(const ColumnScope& scope, const std::string& text, const std::string& cell,
                         const CellFormat& format) {
  const Dialect& dialect = scope.dialect;
  const std::string signed_text = scope.define_value("signed", normalize_sign(text, cell, format));
  const std::string digits = scope.define_value(
      "digits", normalize_separators(dialect, signed_text, format.decimal_separator));
  return fmt::format("CASE WHEN {}\n      THEN {} END", dialect.is_number_text(digits),
                     dialect.number.value(digits));
}

}  // namespace gradfit::exporting::sql
