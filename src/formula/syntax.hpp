#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fail.hpp"

/// The syntax tree of a formula. It has one grammar for terms and for arithmetic, as in R.
namespace gradfit::formula {

/// In bytes. Enough to list thousands of columns.
constexpr std::size_t max_formula_length = 100'000;
/// Of parentheses, calls, signs and powers. It bounds every recursion over the tree.
constexpr std::size_t max_nesting_depth = 32;

/// A part of a formula, as byte offsets.
struct SourceSpan {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// A node of the syntax tree. It refers to the formula's text.
struct Node {
  enum class Kind {
    name,         ///< `text` is the name.
    quoted_name,  ///< In backticks, so it is never a constant.
    dot,
    number,
    string,
    call,   ///< `text` is the function, and `children` are the arguments.
    list,   ///< `[a, b]` or `(a, b)`.
    unary,  ///< `text` is the operator.
    chain,  ///< `children` joined by left-associative operators of the same precedence.
  };

  Kind kind = Kind::name;
  SourceSpan span = {};
  std::string text = {};
  double number = 0;
  std::vector<Node> children = {};
  /// The operator before this operand of a chain, or the keyword before this argument of a call.
  std::string_view prefix = {};
  SourceSpan prefix_span = {};

  [[nodiscard]] bool is_chain_of(std::string_view operator_text) const {
    return kind == Kind::chain && children[1].prefix == operator_text;
  }
};

/// The two sides of the `~`.
struct Syntax {
  std::string_view text;
  std::optional<Node> response;
  Node terms;

  /// Like `fail`, but starts the message with the position and the text of `span`.
  template <class... Arguments>
  [[noreturn]] void reject(SourceSpan span, DiagnosticPattern<Arguments...> pattern,
                           const Arguments&... arguments) const {
    fail("{}: {}", describe_location(span), make_diagnostic(pattern, arguments...));
  }
  [[nodiscard]] Diagnostic describe_location(SourceSpan span) const;
  [[nodiscard]] std::string_view get_source(SourceSpan span) const {
    return text.substr(span.begin, span.end - span.begin);
  }
};

/// Parses `text`, which must outlive the result. Throws `Error` at the first invalid token.
Syntax parse_syntax(std::string_view text);

}  // namespace gradfit::formula
