#include <array>
#include <utility>

#include "gradfit/gradfit.hpp"

namespace gradfit {

std::string_view to_string(Status status) {
  constexpr std::array names{"converged", "completed", "diverged", "stalled", "separable"};
  return names.at(std::to_underlying(status));
}

std::string_view to_string(ColumnKind kind) {
  constexpr std::array names{"number",   "boolean", "date",  "time",
                             "category", "text",    "empty", "identifier"};
  return names.at(std::to_underlying(kind));
}

std::string_view version() { return GRADFIT_VERSION; }

}  // namespace gradfit
