#pragma once

#include "core/fail.hpp"
#include "table/table.hpp"

namespace gradfit::model {

/// Returns `function()`. Prefixes the message of any `Error` with the file name in `schema`.
template <class Function>
auto with_file_context(const table::Schema& schema, const Function& function) {
  try {
    return function();
  } catch (const Error& error) {
    fail("{}: {}", schema.name, error.get_diagnostic());
  }
}

}  // namespace gradfit::model
