#pragma once

#include <string>
#include <string_view>

namespace gradfit {

/// Makes `text` safe to print on a terminal. Each control character except newline and tab, and
/// each bidirectional control, becomes `\uXXXX`, and each byte that is not valid UTF-8 becomes
/// `\xXX`. Valid JSON still parses to the same value.
std::string escape_for_terminal(std::string_view text);

}  // namespace gradfit
