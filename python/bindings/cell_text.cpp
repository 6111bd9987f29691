// Formats Python cell values as CSV text for the table reader.

#include <array>
#include <charconv>
#include <cmath>

#include "support.hpp"

namespace gradfit::python {
namespace {

/// Formats `number` in its shortest round-trip form. A fraction of exactly three digits gets a
/// trailing 0, since in a column with decimal commas, 1.234 would be parsed as 1234.
std::string format_number(double number) {
  constexpr std::size_t max_length = 32;
  // Smaller integers use fixed notation, so that a code such as 100000 does not become 1e+05.
  constexpr double max_fixed_integer = 1e15;
  std::array<char, max_length> digits{};
  char* const end = digits.data() + digits.size();
  const bool is_integer = std::abs(number) < max_fixed_integer && number == std::trunc(number);
  std::string text(digits.data(),
                   is_integer
                       ? std::to_chars(digits.data(), end, number, std::chars_format::fixed).ptr
                       : std::to_chars(digits.data(), end, number).ptr);
  if (text.size() > 4 && text[text.size() - 4] == '.' && !text.contains('e')) text += '0';
  return text;
}

/// Appends `cell` to `text` as a CSV field, quoted if necessary.
void append_cell(nb::handle cell, std::string& text) {
  if (nb::isinstance<nb::float_>(cell)) {
    text += format_number(nb::cast<double>(cell));
    return;
  }
  const nb::str cell_string(cell);
  const auto cell_text = nb::cast<std::string_view>(cell_string);
  const bool is_quoted = cell_text.find_first_of(",\"\r\n") != std::string_view::npos;
  if (is_quoted) text += '"';
  for (const char character : cell_text) text.append(character == '"' ? 2 : 1, character);
  if (is_quoted) text += '"';
}

/// Returns `rows`, a list of lists of cells, as CSV text.
nb::bytes format_rows_as_csv(const nb::list& rows) {
  std::string text;
  for (const nb::handle row : rows) {
    for (const nb::handle cell : nb::cast<nb::list>(row)) {
      append_cell(cell, text);
      text += ',';
    }
    if (text.ends_with(',')) text.pop_back();
    text += '\n';
  }
  return nb::bytes(text.data(), text.size());
}

}  // namespace

void define_cell_text(nb::module_& module) {
  module.def("format_number", format_number);
  module.def("format_rows_as_csv", format_rows_as_csv);
}

}  // namespace gradfit::python
