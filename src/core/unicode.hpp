#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gradfit {

bool is_utf8(std::string_view text);

/// Normalizes `text` for comparison: applies NFKC and case folding, maps typographic punctuation to
/// ASCII, and trims and collapses whitespace.
std::string normalize_text(std::string_view text);

/// Returns the number of terminal columns of `text`: two for a wide East Asian character, none for
/// a combining mark.
std::size_t compute_display_width(std::string_view text);

}  // namespace gradfit
