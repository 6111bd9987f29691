#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "core/dropped_rows.hpp"
#include "gradfit/column.hpp"
#include "gradfit/diagnostic.hpp"
#include "model/summary/text_table.hpp"

namespace gradfit::model {

/// Returns a header line and a line per column that describes how it was parsed. Beyond `max_count`
/// columns, plain numeric ones are omitted first, and `footer` is set to the number omitted.
std::vector<Line> make_column_lines(std::span<const Column> columns, std::size_t max_count,
                                    std::string& footer);

/// Returns one note for each reason that rows were dropped.
std::vector<Diagnostic> describe_dropped_rows(const DroppedRows& dropped);

}  // namespace gradfit::model
