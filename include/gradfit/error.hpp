#pragma once

#include <memory>
#include <stdexcept>

#include "gradfit/diagnostic.hpp"

namespace gradfit {

/// Thrown for invalid options or input, and for a file that cannot be read or written. `what()`
/// gives the location of the problem and a suggested fix. It names options by their command-line
/// flags and may quote the input, so print it through `escape_for_terminal`.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  /// `what()` is `to_string(diagnostic)`.
  explicit Error(const Diagnostic& diagnostic)
      : std::runtime_error(to_string(diagnostic)),
        diagnostic_(std::make_shared<const Diagnostic>(diagnostic)) {}

  /// Returns the message of `what()`, with its options as identifiers.
  [[nodiscard]] Diagnostic get_diagnostic() const { return diagnostic_ ? *diagnostic_ : what(); }

 private:
  std::shared_ptr<const Diagnostic> diagnostic_;  // Shared, so that copying cannot throw.
};

/// Thrown when `Monitor::interrupted` returns true.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("interrupted") {}
};

}  // namespace gradfit
