#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/options.hpp"
#include "table/csv/records.hpp"

namespace gradfit::table {

/// The structure of a delimited text file, as detected from its first lines.
struct Layout {
  char separator = ',';
  bool has_header = false;
  std::size_t title_line_count = 0;
  std::string header_line;  ///< Verbatim. Empty if the header spans several lines.
  /// One per column, excluding trailing empty columns. An unnamed column gets its 1-based index,
  /// with the prefix `unnamed_` if there is a header.
  std::vector<std::string> names;
  std::vector<bool> is_unnamed;
  std::vector<Record> rows;  ///< The first rows of data.

  [[nodiscard]] std::string format_description() const;
};

/// Detects the separator, title lines and header. `known_names` are the model's feature columns, if
/// there is a model. Throws `Error` if the layout is ambiguous and no option specifies it.
Layout detect_layout(std::string_view first_lines, const Options& options,
                     std::span<const std::string> known_names, const std::string& file_name);

/// Returns the decimal separator, if an option or the first rows determine it. Uses every column,
/// including unselected ones, so that a fit and a prediction parse the same file identically.
std::optional<char> detect_decimal_separator(const Layout& layout, const Options& options);

}  // namespace gradfit::table
