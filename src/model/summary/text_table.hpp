#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gradfit::model {

/// The cells of one line of a text table.
using Line = std::vector<std::string>;

/// Formats `lines` as a table that starts with an empty line. The first `left_aligned_count`
/// columns are left-aligned, and the others right-aligned.
std::string format_table(const std::vector<Line>& lines, std::size_t left_aligned_count = 1);

}  // namespace gradfit::model
