#include "model/summary/text_table.hpp"

#include <algorithm>

#include "core/unicode.hpp"

namespace gradfit::model {

std::string format_table(const std::vector<Line>& lines, std::size_t left_aligned_count) {
  constexpr std::size_t max_column_width = 40;  // One long name must not widen every line.
  if (lines.empty()) return "";
  std::vector<std::size_t> widths(lines.front().size());
  for (const Line& line : lines) {
    for (std::size_t k = 0; k < line.size(); ++k)
      widths.at(k) = std::clamp(compute_display_width(line[k]), widths.at(k), max_column_width);
  }
  std::string text = "\n";
  for (const Line& line : lines) {
    for (std::size_t k = 0; k < line.size(); ++k) {
      const std::size_t width = std::min(widths[k], compute_display_width(line[k]));
      const std::string padding(widths[k] - width, ' ');
      if (k > 0) text += "  ";
      text += k < left_aligned_count ? line[k] + padding : padding + line[k];
    }
    text.resize(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace gradfit::model
