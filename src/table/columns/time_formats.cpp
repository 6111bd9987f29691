#include "table/columns/time_formats.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace gradfit::table {

bool has_time_with_seconds(const Table& table, std::size_t field) {
  return std::ranges::any_of(table.get_tokens(field), [&](const Token& token) {
    return std::ranges::count(table.get_text(token), ':') == 2;
  });
}

void reject_ambiguous_times(const Table& table, std::size_t field) {
  constexpr double hours_per_day = 24;
  for (const Token& token : table.get_tokens(field)) {
    const std::string_view text = table.get_text(token);
    if (std::ranges::count(text, ':') != 1 || !(token.parsed.value > hours_per_day)) continue;
    table.reject_token(token,
                       "{} may be minutes and seconds, or hours and minutes; write "
                       "every time with all three",
                       quote(text));
  }
}

}  // namespace gradfit::table
