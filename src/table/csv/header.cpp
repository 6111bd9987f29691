#include "table/csv/header.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "table/roles.hpp"
#include "table/values/numbers.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::table {
namespace {

/// Returns for each column whether nearly all its non-missing cells are values rather than text.
std::vector<bool> find_numeric_columns(std::span<const Record> records, std::size_t column_count) {
  std::vector<bool> is_numeric(column_count);
  for (std::size_t j = 0; j < column_count; ++j) {
    // With a larger fraction of text, the text cells are labels rather than typos.
    constexpr std::ptrdiff_t min_values_per_text_cell = 10;
    auto cells = get_column_cells(records, j);
    const std::ptrdiff_t value_count = std::ranges::count_if(cells, is_value);
    is_numeric[j] = value_count > 0 &&
                    min_values_per_text_cell * std::ranges::count_if(cells, is_text) <= value_count;
  }
  return is_numeric;
}

bool has_point_or_comma(std::string_view cell) { return cell.contains('.') || cell.contains(','); }

/// The cells that a possible header has in the numeric columns.
struct HeaderEvidence {
  std::size_t text_count = 0;
  std::vector<double> numbers;
  bool has_fraction = false;
};

HeaderEvidence collect_header_evidence(const Record& record, const std::vector<bool>& is_numeric) {
  HeaderEvidence evidence;
  for (std::size_t j = 0; j < std::min(is_numeric.size(), record.cells.size()); ++j) {
    const std::string& cell = record.cells[j];
    if (!is_numeric[j]) continue;
    evidence.text_count += is_text(cell) ? 1 : 0;
    if (!is_value(cell)) continue;
    evidence.numbers.push_back(parse_plain_number(cell).value_or(NAN));
    evidence.has_fraction |= has_point_or_comma(cell);
  }
  return evidence;
}

/// Whether there are at least `min_count` numbers and they increase by 1, as years and pandas'
/// default column names do. A last 0 is allowed, because pandas gives that name to an appended
/// series.
bool has_consecutive_numbers(const HeaderEvidence& evidence, std::size_t min_count) {
  std::span numbers(evidence.numbers);
  if (numbers.size() > 2 && numbers.front() == 0 && numbers.back() == 0)
    numbers = numbers.first(numbers.size() - 1);
  return !evidence.has_fraction && evidence.numbers.size() >= min_count &&
         std::ranges::adjacent_find(
             numbers, [](double left, double right) { return right != left + 1; }) == numbers.end();
}

bool has_monotone_integers(const HeaderEvidence& evidence) {
  const auto is_monotone = [&](auto order) {
    return std::ranges::adjacent_find(evidence.numbers, order) == evidence.numbers.end();
  };
  return !evidence.has_fraction &&
         (is_monotone(std::greater_equal()) || is_monotone(std::less_equal()));
}

/// Whether each number of `first` is far outside its column's range in `body`, as years or
/// wavelengths in a header are.
bool is_outside_column_ranges(const Record& first, std::span<const Record> body,
                              const std::vector<bool>& is_numeric) {
  // In multiples of the range's width. A few rows underestimate the range, so they need more.
  const double min_distance = body.size() >= 8 ? 2 : 50;
  for (std::size_t j = 0; j < is_numeric.size(); ++j) {
    if (!is_numeric[j]) continue;
    double low = INFINITY;
    double high = -low;
    for (const std::string& cell : get_column_cells(body, j) | std::views::filter(is_value)) {
      low = std::min(low, parse_cell(cell).value);
      high = std::max(high, parse_cell(cell).value);
    }
    const double number = parse_plain_number(first.cells[j]).value_or(low);
    if (!(high > low) || (number >= low - min_distance * (high - low) &&
                          number <= high + min_distance * (high - low)))
      return false;
  }
  return true;
}

/// Whether `record` contains all `known_names`, and these are not all possible column numbers.
bool has_known_names(const Record& record, std::span<const std::string> known_names) {
  if (known_names.empty()) return false;
  Dictionary cells;
  for (const std::string& cell : record.cells) cells.add_name(normalize_column_name(cell));
  const auto could_be_column_number = [&](const std::string& name) {
    const double number = parse_plain_number(name).value_or(0);
    return number >= 1 && number <= static_cast<double>(record.cells.size() + 1);
  };
  const auto is_present = [&](const std::string& name) {
    return cells.find_name(normalize_column_name(name)).has_value();
  };
  return std::ranges::all_of(known_names, is_present) &&
         !std::ranges::all_of(known_names, could_be_column_number);
}

/// Removes the `#` with which NumPy starts its header.
std::vector<std::string> strip_comment_prefix(std::vector<std::string> cells,
                                              std::size_t column_count) {
  if (cells.size() == column_count + 1 && cells[0] == "#") cells.erase(cells.begin());
  if (!cells.empty() && cells[0].starts_with("# ")) cells[0].erase(0, 2);
  return cells;
}

[[noreturn]] void reject_ambiguous_header(const Record& record, std::string_view detail,
                                          const std::string& file_name) {
  fail("{}, line {}: the line ({}) may be a header or a row{}; add @header(true) or @header(false)",
       file_name, record.line, quote_list(record.cells), detail);
}

/// Whether the cell of `first` in `column` is text that also occurs in that column of `body`.
bool is_text_repeated(const Record& first, std::span<const Record> body, std::size_t column) {
  const std::string& cell = first.cells[column];
  return is_text(cell) && std::ranges::contains(get_column_cells(body, column), cell);
}

/// In a table with no numbers, `first` is a header if none of its cells is repeated in `body`.
/// Throws `Error` if the columns give conflicting evidence.
bool is_header_of_text_table(const Record& first, std::span<const Record> body,
                             const std::string& file_name) {
  std::size_t repeated_count = 0;
  // Whether a cell of `first` is unique in a column whose other values repeat often.
  bool has_unique_text_in_category = false;
  for (std::size_t j = 0; j < first.cells.size(); ++j) {
    constexpr std::size_t rows_per_level = 4;
    Dictionary levels;
    for (const Record& row : body) levels.add_name(j < row.cells.size() ? row.cells[j] : "");
    const bool is_repeated = is_text_repeated(first, body, j);
    repeated_count += is_repeated ? 1 : 0;
    has_unique_text_in_category |= !is_repeated && is_text(first.cells[j]) &&
                                   rows_per_level * levels.tokens.size() <= body.size();
  }
  if (repeated_count > 0 &&
      (has_unique_text_in_category || 2 * repeated_count < first.count_non_empty()))
    reject_ambiguous_header(first, "", file_name);
  return repeated_count == 0;
}

/// Returns the index of the first record with the most non-empty cells if it is unambiguously a
/// header, and otherwise 0. The records above it may contain anything, such as an export date or
/// the names of column groups.
std::size_t count_records_above_header(std::span<const Record> records,
                                       const std::vector<bool>& is_numeric) {
  constexpr std::size_t max_title_count = 20;
  std::size_t header_index = 0;
  for (std::size_t k = 1; k < std::min(records.size(), max_title_count); ++k) {
    if (records[k].count_non_empty() > records[header_index].count_non_empty()) header_index = k;
  }
  if (header_index == 0 || header_index + 1 == records.size()) return 0;
  const Record& header = records[header_index];
  const auto body = records.subspan(header_index + 1);
  const bool has_numbers = std::ranges::contains(is_numeric, true);
  for (std::size_t j = 0; j < header.cells.size(); ++j) {
    if (is_value(header.cells[j]) || is_text_repeated(header, body, j)) return 0;
    if (j < is_numeric.size() && is_numeric[j] && !is_text(header.cells[j])) return 0;
  }
  // Without numbers, a first row of unique names would be mistaken for the header if the real one
  // has a blank cell.
  const bool is_unambiguous = has_numbers || records[header_index - 1].cells.back().empty();
  return is_unambiguous && header.cells.size() == is_numeric.size() ? header_index : 0;
}

/// Whether `rows` start with a row name for which `header` has no cell, as R writes them.
bool has_row_names(const Record& header, std::span<const Record> rows) {
  Dictionary names;
  double expected = 0;
  return rows.size() > 1 && std::ranges::all_of(rows, [&](const Record& row) {
           return row.cells.size() == header.cells.size() + 1 && !row.cells.back().empty() &&
                  (parse_plain_number(row.cells[0]) == ++expected || is_text(row.cells[0])) &&
                  names.add_name(row.cells[0]);
         });
}

}  // namespace

std::size_t count_title_records(std::span<const Record> records) {
  const std::size_t column_count = find_modal_cell_count(records);
  const std::size_t modal_non_empty_count = find_modal_non_empty_count(records);
  const std::vector<bool> is_numeric =
      find_numeric_columns(records.subspan(records.size() / 2), column_count);
  if (const std::size_t title_count = count_records_above_header(records, is_numeric);
      title_count > 0)
    return title_count;
  const auto is_mostly_non_empty = [&](const Record& record) {
    return 2 * record.count_non_empty() > modal_non_empty_count;
  };
  const auto is_data = [&](const Record& record) {
    const HeaderEvidence evidence = collect_header_evidence(record, is_numeric);
    return record.cells.empty() || (is_mostly_non_empty(record) && !evidence.numbers.empty() &&
                                    evidence.numbers.size() >= evidence.text_count);
  };
  const auto preamble = records.first(std::ranges::find_if(records, is_data) - records.begin());

  const auto header = std::ranges::find_if(preamble, [&](const Record& record) {
    return is_mostly_non_empty(record) &&
           strip_comment_prefix(record.cells, column_count).size() == column_count;
  });
  if (header != preamble.end()) return header - preamble.begin();
  // With no clear header, skip only records that cannot be a malformed header or row.
  const auto is_comment = [&](const Record& record) {
    const std::string& first = record.cells[0];
    return first.starts_with('#') || (record.cells.size() == 1 && column_count > 2 &&
                                      is_text(first) && !contains_separator(first));
  };
  return std::ranges::find_if_not(preamble, is_comment) - preamble.begin();
}

bool detect_header(std::span<const Record> records, std::span<const std::string> known_names,
                   const std::string& file_name) {
  Record first = records.front();
  std::vector<Record> body(records.begin() + 1, records.end());
  // Concatenated files repeat their header. A row of text may also repeat, but more often.
  constexpr std::ptrdiff_t rows_per_header = 5;
  const auto is_copy = [&](const Record& row) { return row.cells == first.cells; };
  const auto has_value = [](const Record& row) { return std::ranges::any_of(row.cells, is_value); };
  if (std::ranges::any_of(body, has_value) ||
      rows_per_header * std::ranges::count_if(body, is_copy) <= std::ssize(body))
    std::erase_if(body, is_copy);
  if (has_known_names(first, known_names)) return true;
  first.cells = strip_comment_prefix(std::move(first.cells), find_modal_cell_count(body));
  std::vector<bool> is_numeric = find_numeric_columns(
      body.empty() ? records : std::span<const Record>(body), first.cells.size());
  std::size_t fractional_column_count = 0;
  for (std::size_t j = 0; j < is_numeric.size(); ++j) {
    // Text that is repeated below is a label, not a column name.
    if (is_text_repeated(first, body, j)) is_numeric[j] = false;
    if (is_numeric[j] && std::ranges::any_of(get_column_cells(body, j), has_point_or_comma))
      ++fractional_column_count;
  }
  const HeaderEvidence evidence = collect_header_evidence(first, is_numeric);
  if (evidence.text_count > evidence.numbers.size()) return true;
  if (evidence.numbers.empty()) return is_header_of_text_table(first, body, file_name);
  if (evidence.text_count > 0 && has_consecutive_numbers(evidence, 2)) return true;
  if (evidence.text_count == 0) {
    constexpr std::size_t min_series_length = 3;  // Two numbers may match by coincidence.
    constexpr double min_year = 1900;
    const double start = evidence.numbers.front();
    const bool is_series =
        has_consecutive_numbers(evidence, min_series_length) && (start == 0 || start >= min_year);
    if (is_series && 2 * fractional_column_count > evidence.numbers.size()) return true;
    const bool is_out_of_range =
        has_monotone_integers(evidence) && is_outside_column_ranges(first, body, is_numeric);
    if (is_out_of_range && evidence.numbers.size() > 1 &&
        (start >= min_year || evidence.numbers.size() >= min_series_length))
      return true;
    // pandas' default names for two columns are 0 and 1.
    const bool is_pair = start == 0 && has_consecutive_numbers(evidence, 2) &&
                         fractional_column_count == evidence.numbers.size();
    if (!is_series && !is_out_of_range && !is_pair) return false;
  }
  reject_ambiguous_header(first, evidence.text_count > 0 ? " with text that is not a number" : "",
                          file_name);
}

std::vector<std::string> make_column_names(const Record* header, std::span<const Record> rows,
                                           std::vector<bool>& is_unnamed,
                                           const std::string& file_name) {
  const std::size_t column_count = find_modal_cell_count(rows);
  std::vector<std::string> names = header != nullptr
                                       ? strip_comment_prefix(header->cells, column_count)
                                       : std::vector<std::string>(column_count);
  if (header != nullptr && names.size() < column_count && has_row_names(*header, rows))
    names.insert(names.begin(), "");
  while (!names.empty() && names.back().empty() &&
         std::ranges::all_of(get_column_cells(rows, names.size() - 1), &std::string::empty))
    names.pop_back();
  Dictionary seen;
  for (std::size_t j = 0; j < names.size(); ++j) {
    is_unnamed.push_back(names[j].empty());
    if (names[j].empty())
      names[j] = header != nullptr ? make_default_column_name(j) : std::to_string(j + 1);
    if (header == nullptr) continue;
    const auto reject_name = [&](const Diagnostic& problem) {
      fail("{}, line {}, column {}: {}", file_name, header->line, j + 1, problem);
    };
    if (!is_utf8(names[j])) reject_name(explain_invalid_utf8());
    if (!seen.add_name(names[j]))
      reject_name(fmt::format("the name {} is used twice; rename one", quote(names[j])));
  }
  return names;
}

}  // namespace gradfit::table
