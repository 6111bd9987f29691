#include "formula/syntax.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "core/text.hpp"

namespace gradfit::formula {
namespace {

bool is_digit(char character) { return character >= '0' && character <= '9'; }

/// Every byte of a non-ASCII character is accepted, so names in any script need no backticks.
bool is_name_character(char character) {
  const auto lower_case = static_cast<unsigned char>(character) | 0x20U;
  return (lower_case >= 'a' && lower_case <= 'z') || lower_case >= 0x80U || is_digit(character) ||
         character == '_' || character == '.';
}

/// The binary operators by ascending precedence, except the right-associative power. `!` binds
/// less tightly than a comparison, and a sign more tightly than `:`.
constexpr std::array<std::array<std::string_view, 6>, 6> operator_levels{
    {{"|"}, {"&"}, {"<", "<=", ">", ">=", "==", "!="}, {"+", "-"}, {"*", "/"}, {":"}}};
constexpr std::size_t comparison_level = 2;

/// A recursive-descent parser that reads one token ahead.
class Parser {
 public:
  explicit Parser(std::string_view text) : syntax_{text, {}, {}} { advance(); }

  Syntax parse_formula() && {
    if (!syntax_.text.contains('~'))
      fail("@formula needs a ~ between the response and the terms, as in y ~ age + income");
    if (get_token() != "~") syntax_.response = parse_chain(0);
    expect_token("~");
    syntax_.terms = parse_chain(0);
    if (!get_token().empty()) reject_unexpected_token("an operator such as +");
    return std::move(syntax_);
  }

 private:
  [[nodiscard]] std::string_view get_token() const { return syntax_.get_source(token_); }

  [[nodiscard]] std::size_t skip_whitespace(std::size_t offset) const {
    return std::min(syntax_.text.size(), syntax_.text.find_first_not_of(" \t\r\n", offset));
  }

  /// Returns the length of the token at the start of `rest`, which is not empty.
  [[nodiscard]] std::size_t measure_token(std::string_view rest) const {
    if (std::string_view("`\"'").contains(rest[0])) {
      const std::size_t closing = rest.find(rest[0], 1);
      if (closing == std::string_view::npos)
        syntax_.reject({token_.begin, syntax_.text.size()}, "add the closing {}", rest[0]);
      return closing + 1;
    }
    std::size_t length = 0;
    if (is_digit(rest[0]) || rest[0] == '.') {
      double ignored = 0;
      length =
          fast_float::from_chars(rest.data(), rest.data() + rest.size(), ignored).ptr - rest.data();
    }
    while (length < rest.size() && is_name_character(rest[length])) ++length;
    constexpr std::array<std::string_view, 5> pairs{"**", "<=", ">=", "==", "!="};
    return length > 0 ? length : std::ranges::contains(pairs, rest.substr(0, 2)) ? 2 : 1;
  }

  /// Reads the next token, which is empty at the end, and returns the previous one.
  SourceSpan advance() {
    const SourceSpan previous = token_;
    token_.begin = token_.end = skip_whitespace(previous.end);
    if (token_.begin < syntax_.text.size())
      token_.end += measure_token(syntax_.text.substr(token_.begin));
    return previous;
  }

  [[noreturn]] void reject_unexpected_token(std::string_view expected) const {
    const bool may_be_in_name = !get_token().empty() && get_token() != "~";
    syntax_.reject(
        token_, "expected {}{}", expected,
        may_be_in_name ? "; put a column name with spaces or symbols in `backticks`" : "");
  }

  SourceSpan expect_token(std::string_view expected) {
    if (get_token() != expected) reject_unexpected_token(expected);
    return advance();
  }

  /// Returns `parse()`, one level deeper.
  template <class Parse>
  Node parse_nested(const Parse& parse) {
    if (++depth_ > max_nesting_depth)
      syntax_.reject(token_, "it is nested deeper than the limit of {} levels; simplify it",
                     max_nesting_depth);
    Node node = parse();
    --depth_;
    return node;
  }

  /// Consumes an operator, and appends the operand that `parse_operand` returns to `chain`.
  template <class ParseOperand>
  void append_operand(Node& chain, const ParseOperand& parse_operand) {
    const SourceSpan operator_span = advance();
    Node& operand = chain.children.emplace_back(parse_operand());
    operand.prefix =
        syntax_.get_source(operator_span) == "**" ? "^" : syntax_.get_source(operator_span);
    operand.prefix_span = operator_span;
    chain.span.end = operand.span.end;
  }

  static Node start_chain(Node first) {
    Node chain{Node::Kind::chain, first.span};
    chain.children.push_back(std::move(first));
    return chain;
  }

  template <class ParseOperand>
  Node parse_unary(const ParseOperand& parse_operand) {
    Node node{Node::Kind::unary, token_, std::string(get_token())};
    advance();
    node.span.end = node.children.emplace_back(parse_nested(parse_operand)).span.end;
    return node;
  }

  Node parse_chain(std::size_t level) {
    if (level == operator_levels.size()) return parse_signed_power();
    if (level == comparison_level && get_token() == "!")
      return parse_unary([&] { return parse_chain(level); });
    const auto is_at_operator = [&] {
      return !get_token().empty() && std::ranges::contains(operator_levels.at(level), get_token());
    };
    Node first = parse_chain(level + 1);
    if (!is_at_operator()) return first;
    Node chain = start_chain(std::move(first));
    while (is_at_operator()) {
      if (level == comparison_level && chain.children.size() > 1)
        syntax_.reject(token_, "comparisons cannot be chained; write (a < x) & (x < b)");
      append_operand(chain, [&] { return parse_chain(level + 1); });
    }
    return chain;
  }

  Node parse_signed_power() {
    const auto parse_operand = [&] { return parse_signed_power(); };
    if (get_token() == "-" || get_token() == "+") return parse_unary(parse_operand);
    Node base = parse_primary();
    if (get_token() != "^" && get_token() != "**") return base;
    Node chain = start_chain(std::move(base));
    append_operand(chain, [&] { return parse_nested(parse_operand); });
    return chain;
  }

  /// Consumes the opening bracket, and parses arguments into `node` up to `closing`.
  void parse_arguments(Node& node, std::string_view closing) {
    advance();
    while (get_token() != closing) {
      const std::string_view rest = syntax_.text.substr(skip_whitespace(token_.end));
      SourceSpan keyword;
      if (node.kind == Node::Kind::call && rest.starts_with('=') && !rest.starts_with("==")) {
        keyword = advance();
        advance();
      }
      Node& argument = node.children.emplace_back(parse_nested([&] { return parse_chain(0); }));
      argument.prefix = syntax_.get_source(argument.prefix_span = keyword);
      if (get_token() != ",") break;
      advance();
    }
    node.span.end = expect_token(closing).end;
  }

  Node parse_bracketed() {
    const char opening = get_token()[0];
    // Braces are formulaic's spelling of I().
    Node node{opening == '{' ? Node::Kind::call : Node::Kind::list, token_, "I"};
    parse_arguments(node, opening == '(' ? ")" : opening == '[' ? "]" : "}");
    if (opening != '(' || node.children.size() != 1) return node;
    node.children[0].span = node.span;
    return std::move(node.children[0]);
  }

  Node parse_primary() {
    const std::string_view token = get_token();
    if (token == "(" || token == "[" || token == "{") return parse_bracketed();
    if (!token.empty() && std::string_view("`\"'").contains(token[0])) {
      return {token[0] == '`' ? Node::Kind::quoted_name : Node::Kind::string, advance(),
              std::string(token.substr(1, token.size() - 2))};
    }
    if (token.empty() || !is_name_character(token[0]))
      reject_unexpected_token("a column, a number or a function");
    Node node{token == "." ? Node::Kind::dot : Node::Kind::name, advance(), std::string(token)};
    const char* end = token.data() + token.size();
    if ((is_digit(token[0]) || token[0] == '.') &&
        fast_float::from_chars(token.data(), end, node.number).ptr == end) {
      if (!std::isfinite(node.number)) syntax_.reject(node.span, "the number is too large");
      node.kind = Node::Kind::number;
    } else if (get_token() == "(") {
      node.kind = Node::Kind::call;
      parse_arguments(node, ")");
    } else if (get_token() == "[") {
      syntax_.reject(token_, "indexing is not supported; for one slope per level, write C({}):x",
                     make_printable(token));
    }
    return node;
  }

  Syntax syntax_;
  SourceSpan token_;
  std::size_t depth_ = 0;
};

}  // namespace

Diagnostic Syntax::describe_location(SourceSpan span) const {
  if (span.begin == text.size()) return make_diagnostic("@formula, at its end");
  const auto continuation_count =
      std::ranges::count_if(text.substr(0, span.begin), is_continuation_byte);
  return make_diagnostic("@formula, character {}, at {}", span.begin - continuation_count + 1,
                         quote(get_source(span)));
}

Syntax parse_syntax(std::string_view text) {
  if (text.size() > max_formula_length) {
    fail("@formula has {} bytes, above the limit of {}; write . for all other columns", text.size(),
         max_formula_length);
  }
  return Parser(text).parse_formula();
}

}  // namespace gradfit::formula
