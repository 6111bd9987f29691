#pragma once

#include <string>
#include <string_view>

#include "table/read.hpp"
#include "table/text_source.hpp"

namespace gradfit::table {

/// Whether `first_lines` mostly consist of a label followed by `index:value` pairs.
bool looks_like_libsvm(std::string_view first_lines);

/// Appends the rows of `source` to the last source range of `table`. Returns the format name.
std::string read_libsvm(TextSource& source, const Options& options, const ReadSpec& spec,
                        ThreadPool& thread_pool, Table& table);

}  // namespace gradfit::table
