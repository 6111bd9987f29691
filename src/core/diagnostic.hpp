#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "gradfit/diagnostic.hpp"
#include "gradfit/report.hpp"
#include "gradfit/statistics.hpp"

namespace gradfit {

/// A fmt format string whose fields are numbered automatically and whose arguments may be
/// `Diagnostic`s. It cannot escape or nest braces. It names an option as `@max_iter`, with a value
/// as `@loss(logistic)`, `@loss({})` or `@header(false)`, or by an argument as `@{}`. Only the
/// pattern is interpreted, never an argument.
///
/// python/tests/test_messages.py checks every name and value, and that every literal with such a
/// placeholder is a pattern.
template <class... Arguments>
using DiagnosticPattern = fmt::format_string<
    std::conditional_t<std::is_same_v<Arguments, Diagnostic>, std::string_view, Arguments>...>;

/// The type-erased `make_diagnostic`. Where `diagnostics[k]` is not null, it replaces argument `k`.
Diagnostic expand_pattern(fmt::string_view pattern, fmt::format_args arguments = {},
                          std::initializer_list<const Diagnostic*> diagnostics = {});

/// Like `fmt::format`, but keeps the options in `pattern` and in `arguments` as identifiers.
/// `Diagnostic` has no fmt formatter, so that `fmt::format` cannot discard them by accident.
template <class... Arguments>
Diagnostic make_diagnostic(DiagnosticPattern<Arguments...> pattern, const Arguments&... arguments) {
  [[maybe_unused]] const auto to_formattable = []<class T>(const T& argument) -> const auto& {
    if constexpr (std::is_same_v<T, Diagnostic>) {
      return "";
    } else {
      return argument;
    }
  };
  [[maybe_unused]] const auto to_pointer = []<class T>(const T& argument) -> const Diagnostic* {
    if constexpr (std::is_same_v<T, Diagnostic>) return &argument;
    return nullptr;
  };
  return expand_pattern(pattern, fmt::make_format_args(to_formattable(arguments)...),
                        {to_pointer(arguments)...});
}

/// Joins two notes with a semicolon. Either may be empty.
inline Diagnostic join_notes(const Diagnostic& first, const Diagnostic& second) {
  return make_diagnostic("{}{}{}", first, first.parts.empty() || second.parts.empty() ? "" : "; ",
                         second);
}

inline Diagnostic get_message(const Report& report) {
  return get_diagnostic(report.message, report.structured_message);
}

inline void set_message(Report& report, const Diagnostic& message) {
  report.message = to_string(report.structured_message = message);
}

inline void set_withheld(Statistics& statistics, const Diagnostic& reason) {
  statistics.withheld = to_string(statistics.structured_withheld = reason);
}

}  // namespace gradfit
