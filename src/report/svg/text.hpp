#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace gradfit::report {

constexpr double font_size = 13;  ///< In pixels.

/// Escapes `text` for HTML or SVG, as element content or as a quoted attribute value.
std::string escape_html(std::string_view text);

/// Returns the width in pixels, overestimated because the viewer selects the font.
double estimate_text_width(std::string_view text);

/// Replaces the middle of `text` with an ellipsis if it exceeds `max_width` pixels or 400 bytes.
/// The end is kept because names often differ only there.
std::string elide_middle(std::string_view text, double max_width);

/// Breaks `text` into lines of up to `max_width` pixels, after a space or punctuation if possible.
/// What does not fit in `max_line_count` lines is elided in the last.
std::vector<std::string> wrap_text(std::string_view text, double max_width,
                                   std::size_t max_line_count);

}  // namespace gradfit::report
