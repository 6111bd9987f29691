#pragma once

#include <string>

#include "export/export_model.hpp"

namespace gradfit::exporting {

/// Returns the C definition of `@_add_products`, and of the tables that it reads.
std::string format_c_products(const ExportModel& export_model);

}  // namespace gradfit::exporting
