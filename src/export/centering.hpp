#pragma once

#include <span>

#include "export/export_model.hpp"

namespace gradfit::exporting {

/// Sets `export_model.intercepts`. If one of `equations` has an `intercept_remainder`, large terms
/// of the margin cancel. Numbers are then centred, and their mean contributions move into the
/// intercepts.
void center_terms(std::span<const Equation> equations, ExportModel& export_model);

}  // namespace gradfit::exporting
