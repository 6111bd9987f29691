#include "report/svg/text.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "core/unicode.hpp"

namespace gradfit::report {
namespace {

/// Returns the bytes of the first UTF-8 character of the non-empty `text`.
std::string_view get_first_character(std::string_view text) {
  return {text.begin(), std::find_if_not(text.begin() + 1, text.end(), is_continuation_byte)};
}

std::string_view get_last_character(std::string_view text) {
  std::size_t index = text.size() - 1;
  while (index > 0 && is_continuation_byte(text[index])) --index;
  return text.substr(index);
}

/// Returns the approximate width in pixels in DejaVu Sans, the widest of the common fonts.
double estimate_character_width(std::string_view character) {
  const char byte = character[0];
  const auto is_one_of = [&](std::string_view characters) { return characters.contains(byte); };
  if (character.size() > 1)
    return font_size * std::min(1.0, 0.85 * static_cast<double>(compute_display_width(character)));
  if (is_one_of("mwMW@%")) return font_size;
  if (is_one_of("fijlrt.,:;' ()[]-")) return 0.42 * font_size;
  return (byte >= 'A' && byte <= 'Z') || is_one_of("=<>+#&") ? 0.84 * font_size : 0.64 * font_size;
}

}  // namespace

std::string escape_html(std::string_view text) {
  const bool is_valid_utf8 = is_utf8(text);
  std::string escaped;
  for (const char byte : make_printable(text)) {
    if (std::string_view("<>&\"'").contains(byte)) {
      escaped += "&#" + std::to_string(byte) + ';';
    } else {
      escaped += is_valid_utf8 || (byte & 0x80) == 0 ? byte : '?';
    }
  }
  return escaped;
}

double estimate_text_width(std::string_view text) {
  double width = 0;
  for (; !text.empty(); text.remove_prefix(get_first_character(text).size()))
    width += estimate_character_width(get_first_character(text));
  return width;
}

std::string elide_middle(std::string_view text, double max_width) {
  // Combining characters have no width, but still add to the page size.
  constexpr std::size_t max_bytes = 400;
  if (text.size() <= max_bytes && estimate_text_width(text) <= max_width) return std::string(text);
  std::string head;
  std::string tail;
  for (double remaining_width = max_width - font_size;
       !text.empty() && head.size() + tail.size() < max_bytes;) {
    const bool is_head = head.size() <= tail.size();
    const std::string_view character =
        is_head ? get_first_character(text) : get_last_character(text);
    remaining_width -= estimate_character_width(character);
    if (remaining_width < 0) break;
    is_head ? head.append(character) : tail.insert(0, character);
    is_head ? text.remove_prefix(character.size()) : text.remove_suffix(character.size());
  }
  return head + "…" + tail;
}

std::vector<std::string> wrap_text(std::string_view text, double max_width,
                                   std::size_t max_line_count) {
  std::vector<std::string> lines;
  while (lines.size() + 1 < max_line_count && estimate_text_width(text) > max_width) {
    std::size_t size = 0;
    for (double width = 0; size < text.size();) {
      const std::string_view character = get_first_character(text.substr(size));
      width += estimate_character_width(character);
      if (width > max_width) break;
      size += character.size();
    }
    const std::size_t separator_index = text.substr(0, size).find_last_of(" _-/,;");
    if (separator_index < size && 2 * separator_index >= size) size = separator_index + 1;
    lines.push_back(elide_middle(text.substr(0, size), max_width));
    text.remove_prefix(size);
  }
  lines.push_back(elide_middle(text, max_width));
  return lines;
}

}  // namespace gradfit::report
