#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/diagnostic.hpp"

namespace gradfit::table {

/// The type of a single cell.
enum class CellType : std::uint8_t {
  missing,
  number,
  boolean,
  date,
  time,
  infinite,
  text,
  undecodable
};
constexpr std::size_t cell_type_count = 8;

/// The indices of a number's two interpretations.
constexpr std::size_t decimal_point = 0;
constexpr std::size_t decimal_comma = 1;

/// A cell's type and value, parsed independently of the rest of its column.
struct ParsedCell {
  double value = 0;  ///< Under the first valid interpretation.
  CellType type = CellType::text;
  std::uint8_t interpretation_mask = 0;  ///< One bit per valid decimal separator or date order.
  bool is_ambiguous = false;             ///< Whether the interpretations give different values.
  std::uint8_t unit = 0;                 ///< See `FormattedNumber`.
  bool has_short_year = false;
  /// For a missing value: whether it is an `NA` that its source marks as text, by quotes or by a
  /// categorical type. It then becomes a label if its column has other labels.
  bool may_be_label = false;

  [[nodiscard]] bool has_interpretation(std::size_t interpretation) const {
    return (interpretation_mask >> interpretation & 1U) != 0;
  }
  [[nodiscard]] bool is_value() const { return type >= CellType::number && type <= CellType::time; }
};

/// In normalized form. "None" is not included, because it is a common category level.
constexpr std::array<std::string_view, 11> default_missing_values{
    "", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "\\n", "?"};

/// The error values of spreadsheets, in normalized form. They are also missing values.
constexpr auto spreadsheet_errors = std::to_array<std::string_view>(
    {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!",
     "#getting_data", "#blocked!", "#unknown!", "#field!", "#connect!", "#busy!", "#python!"});

bool is_spreadsheet_error(std::string_view cell);

/// Whether `text` is `NA`, in any letter case.
inline bool is_na(std::string_view text) {
  return text.size() == 2 && (text[0] == 'N' || text[0] == 'n') &&
         (text[1] == 'A' || text[1] == 'a');
}

/// User-specified missing values, in addition to `default_missing_values`.
struct MissingValues {
  /// Splits each of `lists` at commas, unless it is a single number and `decimal` is a comma.
  explicit MissingValues(std::span<const std::string> lists = {}, std::optional<char> decimal = {});

  [[nodiscard]] bool has_number(const std::optional<double>& number) const;
  /// Whether `date`, in days since 1970, falls on one of `days`.
  [[nodiscard]] bool has_date(double date) const;

  std::optional<char> decimal;  ///< The file's decimal separator, if it is known.
  std::vector<std::string> texts;
  std::vector<double> numbers;
  std::vector<double> days;  ///< Integer days since 1970.
};

/// Determines the type and value of the text `cell`.
ParsedCell parse_cell(std::string_view cell, const MissingValues& missing = MissingValues());

/// Parses `yes`, `no`, `y`, `n`, `t` and `f`. Unlike `true` and `false`, these never cause a column
/// to be inferred as boolean.
std::optional<bool> parse_yes_no(std::string_view cell);

/// Returns the value of a number or date under `interpretation`, which must be valid for it.
double get_interpreted_value(std::size_t interpretation, std::string_view cell,
                             const ParsedCell& parsed);

constexpr std::string_view infinite_value_message =
    " is infinite; replace it with a finite number or delete the row";

inline Diagnostic explain_invalid_utf8() {
  return make_diagnostic(
      "the text is not UTF-8; name the file's encoding, as in @encoding(windows-1252)");
}

}  // namespace gradfit::table
