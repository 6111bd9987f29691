#pragma once

#include <string_view>

namespace gradfit {

/// Returns the contents of a file embedded at build time. `name` is its base name.
std::string_view get_embedded_file(std::string_view name);

}  // namespace gradfit
