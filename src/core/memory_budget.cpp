#include "core/memory_budget.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "core/fail.hpp"
#include "core/system_limits.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"

namespace gradfit {
namespace {

/// Parses a size such as "500MB" or "2GiB" into bytes. Throws `Error` if it is invalid.
std::size_t parse_size(const std::string& size_text) {
  constexpr double min_bytes = 1e6;  // Enough for a few chunks of an input file.
  const std::string text = normalize_text(size_text);
  double size = 0;
  const char* end = text.data() + text.size();
  std::string_view unit = trim({fast_float::from_chars(text.data(), end, size).ptr, end});
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  unit.remove_prefix(power > 0 ? 1 : 0);
  size *= std::pow(unit == "ib" ? 1024 : 1000, power);
  if (!(size >= min_bytes && size < 1e18) || !(unit.empty() || unit == "b" || unit == "ib"))
    fail("@memory needs a size of 1MB or more, such as 500MB or 2GB, not {}", quote(size_text));
  return static_cast<std::size_t>(size);
}

/// This many bytes are assumed to be free without querying the system.
constexpr std::size_t min_free_bytes = 16 << 20;

}  // namespace

MemoryBudget::MemoryBudget(const Options& options) {
  if (options.memory) bytes_ = parse_size(*options.memory);
}

std::size_t MemoryBudget::get_bytes() {
  constexpr double free_memory_fraction = 0.75;
  if (!bytes_)
    bytes_ = static_cast<std::size_t>(
        std::max<double>(min_free_bytes, free_memory_fraction * get_free_memory()));
  return *bytes_;
}

bool MemoryBudget::is_exceeded_by(std::size_t required_bytes) {
  return (bytes_ || required_bytes > min_free_bytes) && required_bytes > get_bytes();
}

}  // namespace gradfit
