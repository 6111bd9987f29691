#include "core/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "gradfit/terminal.hpp"

namespace gradfit {

std::string make_printable(std::string_view text) {
  std::string single_line(text);
  std::replace_if(
      single_line.begin(), single_line.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
  return escape_for_terminal(single_line);
}

std::string quote(std::string_view text) {
  constexpr std::size_t max_bytes = 60;  // Leaves space on the line for the rest of the message.
  std::size_t size = std::min(text.size(), max_bytes);
  while (size > 0 && size < text.size() && is_continuation_byte(text[size])) --size;
  return fmt::format("'{}{}'", make_printable(text.substr(0, size)),
                     size < text.size() ? "..." : "");
}

std::string quote_list(std::span<const std::string> names, std::span<const std::size_t> indices) {
  constexpr std::size_t max_name_count = 12;
  std::string list;
  for (const std::size_t index : indices.first(std::min(indices.size(), max_name_count))) {
    list += (list.empty() ? "" : ", ") + quote(names[index]);
  }
  if (indices.size() > max_name_count)
    list += fmt::format(" and {} more", indices.size() - max_name_count);
  return list;
}

std::string quote_list(std::span<const std::string> names) {
  std::vector<std::size_t> all_indices(names.size());
  std::iota(all_indices.begin(), all_indices.end(), 0);
  return quote_list(names, all_indices);
}

std::string format_class_label(double value) { return fmt::format("{}", value == 0 ? 0.0 : value); }

std::string format_count(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace gradfit
