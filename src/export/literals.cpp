#include "export/literals.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "core/text.hpp"

namespace gradfit::exporting {

std::string_view trim_characters(std::string_view text, std::string_view characters) {
  const std::size_t first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(characters) + 1 - first);
}

std::string to_ascii_lower(std::string text) {
  for (char& character : text) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return text;
}

std::string format_double_literal(double value) {
  const std::string text = fmt::format("{}", value);
  return text.contains('e') ? text : text + "e0";
}

std::string replace_all(std::string_view text, std::string_view old_text,
                        std::string_view new_text) {
  return {std::from_range, text | std::views::split(old_text) | std::views::join_with(new_text)};
}

std::string format_formula_comment(std::string_view formula) {
  // These delimit a comment, start a trigraph, or start a variable substitution in Spark.
  constexpr auto unsafe_pairs = std::to_array<std::string_view>({"/*", "*/", "??", "${"});
  std::string text = "Formula: ";
  for (const char character : make_printable(formula)) {
    if (std::ranges::contains(unsafe_pairs, std::string{text.back(), character})) text += ' ';
    text += character;
  }
  return text;
}

std::string format_c_array(std::string_view declaration, std::vector<std::string> items,
                           std::string_view terminator) {
  if (!terminator.empty()) items.emplace_back(terminator);
  return fmt::format("static const {}[] = {{\n  {}\n}};\n", declaration, fmt::join(items, ",\n  "));
}

}  // namespace gradfit::exporting
