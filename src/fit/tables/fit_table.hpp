#pragma once

#include "fit/segments/segmented_table.hpp"
#include "gradfit/files.hpp"

namespace gradfit::model {

/// Throws `Error` if `options` is invalid for fitting a table. `has_test` is whether test sources
/// are given.
void check_table_options(const Options& options, bool has_test);

/// Fits `table`, and scores the model on `test` if that is not empty.
FileFit fit_segments(SegmentedTable& table, const Options& requested, std::span<const Source> test);

}  // namespace gradfit::model
