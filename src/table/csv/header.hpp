#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "table/csv/records.hpp"

namespace gradfit::table {

/// Returns the number of leading records that are titles or comments. Never counts one that could
/// be a data row.
std::size_t count_title_records(std::span<const Record> records);

/// Returns whether the first record is a header. `known_names` are the model's feature columns, if
/// there is a model. Throws `Error` if the record could be either a header or a row.
bool detect_header(std::span<const Record> records, std::span<const std::string> known_names,
                   const std::string& file_name);

/// Returns the value for `Layout::names`, and fills `is_unnamed`. `header` may be null.
std::vector<std::string> make_column_names(const Record* header, std::span<const Record> rows,
                                           std::vector<bool>& is_unnamed,
                                           const std::string& file_name);

}  // namespace gradfit::table
