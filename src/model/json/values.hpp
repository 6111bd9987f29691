#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string_view>

#include "core/fail.hpp"

/// Reads and validates single values of a model file.
namespace gradfit::model {

/// Throws `Error` with `message` unless `condition` is true.
inline void check_condition(bool condition, std::string_view message) {
  if (!condition) fail("{}", message);
}

/// Reads a non-negative integer. nlohmann::json would convert any number without a range check.
inline std::size_t read_count(const nlohmann::json& json) {
  check_condition(json.is_number_unsigned() && json <= std::numeric_limits<std::int64_t>::max(),
                  "a count is not an integer from 0 to 2^63 - 1");
  return json.get<std::size_t>();
}

}  // namespace gradfit::model
