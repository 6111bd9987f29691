#pragma once

#include "core/diagnostic.hpp"
#include "gradfit/error.hpp"

namespace gradfit {

/// Throws `Error` with `make_diagnostic(pattern, arguments...)`.
template <class... Arguments>
[[noreturn]] void fail(DiagnosticPattern<Arguments...> pattern, const Arguments&... arguments) {
  throw Error(make_diagnostic(pattern, arguments...));
}

}  // namespace gradfit
