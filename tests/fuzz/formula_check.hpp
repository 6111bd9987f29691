#pragma once

#include <string_view>

namespace gradfit::test {

/// Parses and expands `text` as a formula over a fixed list of columns. Returns false if it is
/// rejected, and throws `std::logic_error` if the result is inconsistent.
bool check_formula(std::string_view text);

}  // namespace gradfit::test
