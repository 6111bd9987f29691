#include "table/columns/codes.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>
#include <vector>

#include "core/unicode.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Names of an index or identifier, in lower case and without separators.
constexpr auto identifier_names = std::to_array<std::string_view>(
    {"index",       "idx",        "indexlevel", "row",  "rowindex", "rowidx", "rowname", "rownames",
     "unnamed",     "identifier", "key",        "pk",   "no",       "nr",     "serial",  "obs",
     "observation", "record",     "序号",       "编号", "索引",     "行号",   "番号"});

/// As the first or last word of a name, these make it an identifier, as in `PassengerId`.
constexpr auto identifier_words =
    std::to_array<std::string_view>({"id", "uid", "uuid", "identifier"});

/// A name made of one entity and one suffix is an identifier. A suffix alone is not enough, as
/// `amount_paid` and `atomic_number` show.
constexpr auto entities = std::to_array<std::string_view>(
    {"account",   "application", "booking",  "case",   "claim",       "client", "cust",
     "customer",  "emp",         "employee", "entry",  "invoice",     "item",   "line",
     "listing",   "loan",        "member",   "obs",    "observation", "order",  "participant",
     "passenger", "patient",     "person",   "policy", "product",     "record", "ref",
     "reference", "respondent",  "row",      "s",      "sample",      "serial", "sl",
     "sr",        "student",     "subject",  "ticket", "transaction", "user"});
constexpr auto entity_suffixes =
    std::to_array<std::string_view>({"id", "key", "no", "nr", "num", "number"});

/// Splits at ASCII punctuation and spaces, and where lower case changes to upper case. Words that
/// are only digits are omitted.
std::vector<std::string> split_name(std::string_view name) {
  std::vector<std::string> words(1);
  char previous = 0;
  for (const char character : name) {
    const bool is_upper = character >= 'A' && character <= 'Z';
    const bool is_in_word = is_upper || (character >= 'a' && character <= 'z') ||
                            is_digit(character) || (character & 0x80) != 0;
    if (!is_in_word || (is_upper && previous >= 'a' && previous <= 'z')) words.emplace_back();
    if (is_in_word) words.back() += character;
    previous = character;
  }
  std::erase_if(words, [](const std::string& word) { return std::ranges::all_of(word, is_digit); });
  for (std::string& word : words) word = normalize_text(word);
  return words;
}

bool is_identifier_name(std::string_view name) {
  const std::vector<std::string> words = split_name(name);
  // A number, such as a year or the index of a column with no header, is no evidence. `#` is, and
  // so is `...1`, which is readr's name for a blank header cell.
  if (words.empty()) return name == "#" || name.starts_with("...");
  if (name == "level_0") return true;  // pandas' name for an index, if `index` is taken.
  // A unit marks a measurement, as in `ID (mm)`, and `NO` is nitric oxide.
  if (name.ends_with(')') || name == "NO") return false;
  const std::string joined(std::from_range, words | std::views::join);
  const auto has_entity_before = [&](std::string_view suffix) {
    return joined.ends_with(suffix) &&
           std::ranges::contains(entities, joined.substr(0, joined.size() - suffix.size()));
  };
  return std::ranges::contains(identifier_names, joined) ||
         std::ranges::contains(identifier_words, words.front()) ||
         std::ranges::contains(identifier_words, words.back()) ||
         std::ranges::any_of(entity_suffixes, has_entity_before);
}

}  // namespace

PaddingEvidence::PaddingEvidence(const Table& table, std::size_t field, Interval plain_range)
    : unpadded_range(plain_range) {
  for (const Token& token : table.get_tokens(field)) {
    if (token.parsed.type != CellType::number) continue;
    const std::string_view text = table.get_text(token);
    has_other_format = !std::ranges::all_of(text, is_digit);
    if (has_other_format) return;
    if (is_zero_padded(text)) {
      padded_count += token.cell_count;
      min_padded_width = std::min(min_padded_width, text.size());
    } else {
      unpadded_range.extend({token.parsed.value, token.parsed.value});
    }
  }
}

void PaddingEvidence::merge(const PaddingEvidence& other) {
  padded_count += other.padded_count;
  min_padded_width = std::min(min_padded_width, other.min_padded_width);
  unpadded_range.extend(other.unpadded_range);
  has_other_format |= other.has_other_format;
}

bool PaddingEvidence::indicates_codes() const {
  if (padded_count == 0 || has_other_format) return false;
  // If some cell is shorter than a padded one, the codes have no fixed width, so they are numbers.
  const double min_value = std::pow(10.0, static_cast<double>(min_padded_width - 1));
  if (unpadded_range.low < min_value) return false;
  // A single `07` among ages is a number, but a single `01960` among five-digit values is a code.
  return padded_count > 1 || (min_padded_width > 2 && unpadded_range.high < 10 * min_value);
}

VersionEvidence::VersionEvidence(const Table& table, std::size_t field) {
  constexpr int month_count = 12;
  for (const SourceRange& source_range : table.source_ranges)
    has_certain_date |= source_range.get_plain_cell_type(field) == CellType::date;
  for (const Token& token : table.get_tokens(field)) {
    if (has_certain_date) return;
    if (token.parsed.type != CellType::date) continue;
    for (const auto [component_index, part] :
         table.get_text(token) | std::views::split('.') | std::views::enumerate) {
      const std::string_view component(part);
      has_certain_date |= component.size() > 2 || is_zero_padded(component) ||
                          !std::ranges::all_of(component, is_digit);
      has_one_digit_component |= component.size() == 1;
      has_first_component_above_12 |=
          component_index == 0 && parse_plain_number(component) > month_count;
    }
  }
}

void VersionEvidence::merge(const VersionEvidence& other) {
  has_certain_date |= other.has_certain_date;
  has_one_digit_component |= other.has_one_digit_component;
  has_first_component_above_12 |= other.has_first_component_above_12;
}

bool VersionEvidence::indicates_codes(double distinct_count) const {
  // Real dates have many distinct values, and usually a day above 12. With few distinct values,
  // treating dates as levels loses little.
  constexpr double max_distinct_count = 20;
  return is_possible() && (!has_first_component_above_12 || distinct_count <= max_distinct_count);
}

IdentifierEvidence::IdentifierEvidence(const Table& table, std::size_t field) {
  if (!is_identifier_name(table.fields[field].name)) return;
  for (std::size_t row = 0; row < table.row_count && !has_fraction; ++row) {
    const double cell = table.get_row(row)[field];
    if (table.get_cell_type(cell) != CellType::number) continue;
    const double value = table.get_value(cell);
    has_fraction = value != std::floor(value);
    values.add(value);
    if (value_count++ == 0) first_value = value;
    increment_count += value == last_value + 1 ? 1 : 0;
    last_value = value;
  }
  values.compact();
}

void IdentifierEvidence::merge(const IdentifierEvidence& other) {
  if (other.value_count == 0) return;
  if (value_count == 0) first_value = other.first_value;
  value_count += other.value_count;
  has_fraction |= other.has_fraction;
  values.merge(other.values);
  increment_count += other.increment_count + (other.first_value == last_value + 1 ? 1 : 0);
  last_value = other.last_value;
}

bool IdentifierEvidence::indicates_identifier() const {
  constexpr std::size_t min_value_count = 3;  // Two values are distinct in any usable column.
  if (value_count < min_value_count || has_fraction) return false;
  // The index of tables that were concatenated starts again in each. The margin also allows for
  // duplicated rows.
  return std::max(values.estimate_count(), static_cast<double>(increment_count)) >=
         DistinctCount::min_ratio * static_cast<double>(value_count);
}

}  // namespace gradfit::table
