#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Text operations that the exports use for their literals.
namespace gradfit::exporting {

/// The characters that the exported code trims from a cell.
constexpr std::string_view whitespace_characters = " \t\n\r";

/// Returns `text` without any leading or trailing `characters`.
std::string_view trim_characters(std::string_view text, std::string_view characters);

std::string to_ascii_lower(std::string text);

/// Returns the shortest literal that round-trips to `value`. It always has an exponent, so that its
/// type is double in both C and SQL.
std::string format_double_literal(double value);

std::string replace_all(std::string_view text, std::string_view old_text,
                        std::string_view new_text);

/// Returns `formula` as one line that is safe inside a comment in C and in each SQL dialect, unless
/// it ends the line.
std::string format_formula_comment(std::string_view formula);

/// Returns the definition of a static C array. A non-empty `terminator` is appended to `items`; C
/// does not allow an empty array.
std::string format_c_array(std::string_view declaration, std::vector<std::string> items,
                           std::string_view terminator = {});

}  // namespace gradfit::exporting
