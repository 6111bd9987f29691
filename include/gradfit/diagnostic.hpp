#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace gradfit {

/// A message that names options by identifier, so that each front end can spell them in its own
/// syntax. The message is the concatenation of its parts. Text from the input, such as a column
/// name, is never interpreted as an option, and is not necessarily escaped or valid UTF-8.
struct Diagnostic {
  /// Plain text, or a reference to an option.
  struct Part {
    /// The plain text, or else the option's value, which is empty if none is mentioned. A value is
    /// a bare number or word, or is already in single quotes.
    std::string text;
    /// Empty for plain text. Otherwise a name in `option_table()`, or the name of a parameter of
    /// the function that was called, such as `test` or `prefix`.
    std::string option = {};
    /// The value of a boolean option, if one is mentioned. `text` is then empty.
    std::optional<bool> flag_value = {};
  };

  Diagnostic() = default;
  /// Plain text converts implicitly, and is not interpreted.
  Diagnostic(std::string text) {
    if (!text.empty()) parts.push_back({std::move(text)});
  }
  Diagnostic(const char* text) : Diagnostic(std::string(text)) {}

  std::vector<Part> parts;  ///< Empty if there is no message.
};

/// Returns the message with each option spelled as a command-line flag: `--max-iter`,
/// `--loss logistic`, or `--no-header` for a `flag_value` of false.
std::string to_string(const Diagnostic& diagnostic);

/// Returns the diagnostic of a member such as `Report::message`, given its `text` and its
/// `structured` counterpart. That is `structured` if it renders as `text`. Otherwise it is `text`
/// as plain text, as for a message that names no option or that was loaded from a model file.
inline Diagnostic get_diagnostic(const std::string& text, const Diagnostic& structured) {
  return to_string(structured) == text ? structured : text;
}

}  // namespace gradfit
