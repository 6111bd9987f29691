#include "export/sql/dialect.hpp"

#include <algorithm>
#include <map>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "export/literals.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Returns `text` with each of `characters` doubled.
std::string double_characters(std::string_view text, std::string_view characters) {
  std::string result;
  for (const char character : text)
    result.append(characters.contains(character) ? 2 : 1, character);
  return result;
}

/// Returns a regular expression that is equivalent to `glob` on text without line breaks.
std::string convert_glob_to_regex(std::string_view glob) {
  std::string regex = "^";
  bool is_in_brackets = false;
  for (const char character : glob) {
    if (character == '[' || character == ']') is_in_brackets = character == '[';
    if (is_in_brackets || !std::string_view("*?.").contains(character)) {
      regex += character;
    } else {
      regex += character == '*' ? ".*" : character == '?' ? "." : "[.]";
    }
  }
  return regex + '$';
}

}  // namespace

std::string_view truncate_name(std::string_view text, std::size_t max_size) {
  while (max_size < text.size() && max_size > 0 && is_continuation_byte(text[max_size])) --max_size;
  return text.substr(0, max_size);
}

std::string Dialect::quote_string(std::string_view text) const {
  // The meaning of a backslash in PostgreSQL's other strings depends on a setting.
  if (string_syntax == StringSyntax::escape_prefix && text.contains('\\'))
    return "E'" + double_characters(text, "'\\") + '\'';
  if (string_syntax != StringSyntax::backslash) return '\'' + double_characters(text, "'") + '\'';
  std::string literal = "'";
  for (const char character : text) {
    if (character == '\'' || character == '\\' || (character == '{' && literal.ends_with('$')))
      literal += '\\';
    literal += character;
  }
  return literal + '\'';
}

std::string Dialect::quote_identifier(std::string_view name) const {
  if (string_syntax == StringSyntax::backslash && name.contains("${")) {
    fail("{} would substitute a variable for {} in the name {}; rename it", title, "${",
         quote(name));
  }
  return identifier_quote + double_characters(name, {&identifier_quote, 1}) + identifier_quote;
}

std::string Dialect::quote_lower_string(std::string_view text) const {
  // Only some databases fold the case of letters beyond ASCII.
  const bool is_ascii =
      std::ranges::all_of(text, [](char character) { return (character & 0x80) == 0; });
  return is_ascii ? quote_string(text) : fmt::format("lower({})", quote_string(text));
}

std::string Dialect::match_glob(std::string_view text, std::string_view glob) const {
  if (matches_regex) return matches_regex(text, quote_string(convert_glob_to_regex(glob)));
  return fmt::format("{} GLOB {}", text, quote_string(glob));
}

void Dialect::check_distinct_names(std::span<const std::string> names, bool ignores_case) const {
  std::map<std::string, std::string_view> names_by_key;
  for (const std::string& name : names) {
    const std::string key(truncate_name(name, max_name_size));
    const std::string_view first =
        names_by_key.emplace(ignores_case ? to_ascii_lower(key) : key, name).first->second;
    if (first == name) continue;
    fail("the names {} and {} are the same in {}, because {}; rename one and fit again",
         quote(first), quote(name), title,
         ignores_case ? "letter case is ignored"
                      : fmt::format("only the first {} bytes are kept", max_name_size));
  }
}

}  // namespace gradfit::exporting::sql
