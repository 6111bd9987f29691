#pragma once

#include <cstddef>

#include "table/table.hpp"

namespace gradfit::table {

/// Whether a time in `field` has hours, minutes and seconds.
bool has_time_with_seconds(const Table& table, std::size_t field);

/// Throws `Error` at a time such as `59:59`, which may be mm:ss in a column that also has hh:mm:ss.
void reject_ambiguous_times(const Table& table, std::size_t field);

}  // namespace gradfit::table
