#include "table/columns/format_examples.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Writes `text` with a single 0 for each run of digits.
void write_format(std::string_view text, std::string& format) {
  format.clear();
  for (const char character : text) {
    if (!is_digit(character) || !format.ends_with('0'))
      format += is_digit(character) ? '0' : character;
  }
}

/// Whether `text` is in a format that needs no example: an ISO 8601 date or time, a plain number or
/// an ASCII boolean.
bool is_standard_format(std::string_view text, std::string_view format, CellType type,
                        char decimal) {
  constexpr auto iso_formats = std::to_array<std::string_view>(
      {"0-0-0", "0-0-0 0:0", "0-0-0 0:0:0", "0-0-0 0:0:0.0", "0-0-0T0:0:0", "0-0-0T0:0:0Z"});
  constexpr std::size_t year_size = 4;
  if (type == CellType::boolean)
    return std::ranges::all_of(text, [](char character) { return (character & 0x80) == 0; });
  if (type == CellType::time) return format == "0:0" || format == "0:0:0";
  if (type == CellType::date)
    return text.find('-') == year_size && std::ranges::contains(iso_formats, format);
  return parse_plain_number(text, decimal == '.' ? '.' : no_decimal_separator).has_value();
}

}  // namespace

FormatExamples::FormatExamples(const Table& table, std::size_t field) {
  std::string format;
  for (const Token& token : table.get_tokens(field)) {
    const CellType type = token.parsed.type;
    if (type == CellType::missing) continue;
    const std::string_view text = table.get_text(token);
    write_format(text, format);
    if (!is_standard_format(text, format, type, table.number_style.value_or(NumberStyle()).decimal))
      add(format, text);
  }
}

void FormatExamples::add(std::string_view format, std::string_view text) {
  // Enough for every combination of month name, weekday name, and am or pm.
  constexpr std::size_t max_format_count = 256;
  const auto found = std::ranges::lower_bound(entries, format, {}, &Entry::format);
  if (found == entries.end() || found->format != format) {
    entries.insert(found, {std::string(format), std::string(text)});
    if (entries.size() > max_format_count) entries.pop_back();
  } else if (text < found->text) {
    found->text = text;
  }
}

std::vector<std::string> FormatExamples::list_texts() const {
  return {std::from_range, entries | std::views::transform(&Entry::text)};
}

void FormatExamples::merge(const FormatExamples& other) {
  for (const Entry& entry : other.entries) add(entry.format, entry.text);
}

}  // namespace gradfit::table
