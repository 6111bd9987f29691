#pragma once

#include "table/read.hpp"

namespace gradfit::table {

/// Appends the rows of `stream` to the last source range of `table`. Calls `stream` only on the
/// current thread.
void read_arrow(ArrowArrayStream& stream, const Options& options, const ReadSpec& spec,
                ThreadPool& thread_pool, Table& table);

/// Appends `columns` to the last source range of `table`, as one Arrow record batch.
void read_cells(std::span<const CellColumn> columns, const Options& options, const ReadSpec& spec,
                ThreadPool& thread_pool, Table& table);

}  // namespace gradfit::table
