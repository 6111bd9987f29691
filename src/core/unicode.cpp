#include "core/unicode.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cstdlib>
#include <memory>

#include "gradfit/terminal.hpp"

namespace gradfit {
namespace {

bool is_ascii(std::string_view text) {
  unsigned char combined_bits = 0;
  for (const char byte : text) combined_bits |= static_cast<unsigned char>(byte);
  return combined_bits < 0x80;
}

const utf8proc_uint8_t* get_utf8_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Calls `visit` with each code point of `text`. Returns false at the first invalid UTF-8 sequence.
template <class Visit>
bool for_each_character(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto size = utf8proc_iterate(get_utf8_bytes(text), std::ssize(text), &character);
    if (size < 0) return false;
    visit(character);
    text.remove_prefix(size);
  }
  return true;
}

/// Maps characters of the Unicode category No, such as ² and ½, to a private use plane, because
/// NFKC would turn 10² into 102.
utf8proc_int32_t map_other_number_to_private_use(utf8proc_int32_t character, void* /*data*/) {
  constexpr utf8proc_int32_t private_plane = 0xF0000;
  const bool is_other_number = utf8proc_category(character) == UTF8PROC_CATEGORY_NO;
  return is_other_number ? private_plane + character : character;
}

/// Returns `text` in case-folded NFKC form, or unchanged if it is not valid UTF-8.
std::string apply_nfkc_casefold(std::string_view text) {
  constexpr int flags = UTF8PROC_STABLE | UTF8PROC_COMPAT | UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD |
                        UTF8PROC_IGNORE | UTF8PROC_LUMP;
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map_custom(get_utf8_bytes(text), std::ssize(text), &mapped,
                                        static_cast<utf8proc_option_t>(flags),
                                        map_other_number_to_private_use, nullptr);
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(mapped, mapped + size);
}

/// The characters with the Unicode property Bidi_Control, which reorder the text around them.
bool is_bidirectional_control(utf8proc_int32_t character) {
  return character == 0x061C || character == 0x200E || character == 0x200F ||
         (character >= 0x202A && character <= 0x202E) ||
         (character >= 0x2066 && character <= 0x2069);
}

bool needs_terminal_escape(utf8proc_int32_t character) {
  if (character == '\n' || character == '\t') return false;
  return utf8proc_category(character) == UTF8PROC_CATEGORY_CC ||
         is_bidirectional_control(character);
}

}  // namespace

std::string escape_for_terminal(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto size = utf8proc_iterate(get_utf8_bytes(text), std::ssize(text), &character);
    if (size < 0) {
      escaped += fmt::format("\\x{:02x}", *get_utf8_bytes(text));
    } else if (needs_terminal_escape(character)) {
      escaped += fmt::format("\\u{:04x}", character);
    } else {
      escaped += text.substr(0, size);
    }
    text.remove_prefix(size < 0 ? 1 : size);
  }
  return escaped;
}

bool is_utf8(std::string_view text) {
  return is_ascii(text) || for_each_character(text, [](utf8proc_int32_t /*character*/) {});
}

std::string normalize_text(std::string_view text) {
  std::string result = is_ascii(text) ? std::string(text) : apply_nfkc_casefold(text);
  std::size_t size = 0;
  for (char byte : result) {
    if (static_cast<unsigned char>(byte) <= ' ') byte = ' ';
    if (byte >= 'A' && byte <= 'Z') byte = static_cast<char>(byte - 'A' + 'a');
    if (byte != ' ' || (size > 0 && result[size - 1] != ' ')) result[size++] = byte;
  }
  result.resize(size > 0 && result[size - 1] == ' ' ? size - 1 : size);
  return result;
}

std::size_t compute_display_width(std::string_view text) {
  std::size_t width = 0;
  for_each_character(text,
                     [&](utf8proc_int32_t character) { width += utf8proc_charwidth(character); });
  return width;
}

}  // namespace gradfit
