#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <utility>

#include "core/fail.hpp"

namespace gradfit::table {

/// An error on the line being parsed. It has no line number, which only the reader of the complete
/// file knows.
struct ParseError : std::exception {
  /// `column` is a human-readable location, or empty if the error concerns the entire line.
  template <class... Arguments>
  ParseError(std::string column, DiagnosticPattern<Arguments...> pattern,
             const Arguments&... arguments)
      : column(std::move(column)), problem(make_diagnostic(pattern, arguments...)) {}

  /// Throws `Error` with the full location.
  [[noreturn]] void throw_with_location(const std::string& file_name, std::size_t line) const {
    fail("{}, line {}{}{}: {}", file_name, line, column.empty() ? "" : ", ", column, problem);
  }

  std::string column;
  Diagnostic problem;
};

}  // namespace gradfit::table
