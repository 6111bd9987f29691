#pragma once

#include <optional>
#include <string_view>

#include "formula/variable.hpp"

namespace gradfit::formula {

/// Removes NumPy's prefix from the name of a function or constant.
inline std::string_view strip_numpy_prefix(std::string_view name) {
  for (const std::string_view prefix : {"np.", "numpy."}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name;
}

/// Returns the value of `node` if it names a constant such as `True` or `Inf`.
std::optional<double> find_named_constant(const Node& node);

/// Appends the instructions for `node` to `variable.argument`, and any of its comparisons with
/// text to `variable.comparisons`.
void compile_arithmetic(const Syntax& syntax, const Node& node,
                        const ColumnResolver& resolve_column, Variable& variable);

}  // namespace gradfit::formula
