#pragma once

#include <string>

#include "table/read.hpp"
#include "table/text_source.hpp"

namespace gradfit::table {

/// Appends the rows of `source` to the last source range of `table`. Returns a human-readable
/// description of the format.
std::string read_csv(TextSource& source, const Options& options, const ReadSpec& spec,
                     ThreadPool& thread_pool, Table& table);

}  // namespace gradfit::table
