#include "table/columns/type_inference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "core/text.hpp"
#include "table/values/dates.hpp"

namespace gradfit::table {
namespace {

bool can_only_be_time(const ParsedCell& parsed) {
  return parsed.type == CellType::date && parsed.interpretation_mask == 1U << dotted_time;
}

/// Whether `predicate` is true for every number in `field`.
template <class Predicate>
bool is_true_for_all_numbers(const Table& table, std::size_t field, const Predicate& predicate) {
  for (std::size_t row = 0; row < table.row_count; ++row) {
    const double cell = table.get_row(row)[field];
    if (table.get_cell_type(cell) == CellType::number && !predicate(table.get_value(cell)))
      return false;
  }
  return true;
}

/// Returns the first value of `field` if each later row has 1 more than the previous one.
std::optional<double> find_sequence_start(const Table& table, std::size_t field) {
  const double first = table.get_row(0)[field];
  std::size_t row = 0;
  while (row < table.row_count && table.get_row(row)[field] == first + static_cast<double>(row))
    ++row;
  return row == table.row_count ? std::optional(first) : std::nullopt;
}

bool is_zero_or_one(double number) { return number == 0 || number == 1; }

bool is_row_number(const TypeEvidence& evidence) {
  constexpr std::size_t min_row_count = 20;  // A shorter sequence may be a coincidence.
  return evidence.type_counts.row_count >= min_row_count &&
         is_zero_or_one(evidence.sequence_start.value_or(-1));
}

/// Counts the distinct cells of each type in the first `row_count` rows.
std::array<DistinctCount, cell_type_count> count_distinct_by_type(const Table& table,
                                                                  std::size_t field,
                                                                  std::size_t row_count) {
  std::array<DistinctCount, cell_type_count> counts;
  for (const SourceRange& source_range : table.source_ranges) {
    DistinctCount& plain_count =
        counts[std::to_underlying(source_range.get_plain_cell_type(field))];
    for (const std::size_t row : table.get_rows(source_range)) {
      if (row >= row_count) break;
      const double cell = table.get_row(row)[field];
      if (!is_token(cell)) {
        plain_count.add(cell);
      } else if (const Token& token = table.get_cell_token(cell); token.parsed.is_value()) {
        counts[std::to_underlying(token.parsed.type)].add(token.parsed.value);
      } else if (token.parsed.type != CellType::missing) {
        counts[std::to_underlying(token.parsed.type)].add(table.get_text(token));
      }
    }
  }
  for (DistinctCount& count : counts) count.compact();
  return counts;
}

/// Whether there are many distinct values of `type` per distinct cell of another type, as in ages
/// mixed with "unknown".
bool has_few_distinct_invalid_cells(const TypeEvidence& evidence, CellType type) {
  // Codes of mixed form, such as ticket numbers, have fewer.
  constexpr double min_values_per_invalid = 5;
  const double value_count = evidence.distinct_by_type[std::to_underlying(type)].estimate_count();
  double total_count = 0;
  for (const DistinctCount& count : evidence.distinct_by_type)
    total_count += count.estimate_count();
  return value_count >= min_values_per_invalid * (total_count - value_count);
}

void add_distinct_value(std::vector<std::string>& values, std::string text) {
  if (values.size() < 3 && !std::ranges::contains(values, text)) values.push_back(std::move(text));
}

/// Returns the first three distinct non-missing cells of `field`, with numbers in canonical form.
std::vector<std::string> find_first_distinct_values(const Table& table, std::size_t field) {
  std::vector<std::string> values;
  std::unordered_set<std::uint64_t> seen;
  for (std::size_t row = 0; row < table.row_count && values.size() < 3; ++row) {
    const double cell = table.get_row(row)[field];
    if (!seen.insert(std::bit_cast<std::uint64_t>(cell)).second) continue;
    const CellType type = table.get_cell_type(cell);
    if (type == CellType::missing) continue;
    add_distinct_value(values, type == CellType::number
                                   ? format_class_label(table.get_value(cell))
                                   : std::string(table.get_text(table.get_cell_token(cell))));
  }
  return values;
}

/// Whether the non-missing cells that are not of `type` are few enough to be typos.
bool has_few_invalid_cells(const CellTypeCounts& type_counts, CellType type) {
  constexpr std::size_t max_invalid_count = 5;
  constexpr std::size_t min_cells_per_invalid = 10;
  const std::size_t invalid_count = type_counts.count_non_missing() - type_counts[type];
  const bool is_below_limit =
      invalid_count <= max_invalid_count ||
      min_cells_per_invalid * invalid_count <= type_counts.count_non_missing();
  return is_below_limit && invalid_count <= type_counts[type];
}

/// Whether the numbers are dates such as 20240131, apart from sentinels such as 99991231.
bool has_compact_dates(const TypeEvidence& evidence) {
  const SentinelEvidence& sentinel_evidence = evidence.sentinels;
  if (!evidence.has_only_compact_dates || !parse_compact_date(sentinel_evidence.range.low))
    return false;
  const std::vector<double> sentinels = sentinel_evidence.find_sentinels(
      ColumnKind::number, evidence.type_counts.count_non_missing());
  return std::ranges::all_of(sentinel_evidence.candidates, [&](const auto& candidate) {
    return parse_compact_date(candidate.value) || std::ranges::contains(sentinels, candidate.value);
  });
}

/// Converts `parsed` to a value of `kind`. Returns false if that is not possible.
bool convert_token(ParsedCell& parsed, std::string_view text, ColumnKind kind,
                   bool accepts_boolean) {
  if (parsed.type == CellType::missing) {
    parsed.value = std::numeric_limits<double>::quiet_NaN();
    return true;
  }
  if (kind == ColumnKind::boolean && parsed.type == CellType::text) {
    parsed.value = parse_yes_no(text) == true ? 1 : 0;
    return parse_yes_no(text).has_value();
  }
  if (kind == ColumnKind::time && parsed.type == CellType::date &&
      parsed.has_interpretation(dotted_time))
    parsed = {get_interpreted_value(dotted_time, text, parsed), CellType::time};
  if (kind == ColumnKind::date && parsed.type == CellType::number) {
    if (const auto days = parse_compact_date(parsed.value))
      parsed = {*days, CellType::date, all_date_orders};
  }
  if (parsed.type == CellType::boolean) return accepts_boolean;
  if (parsed.type == CellType::number && kind == ColumnKind::boolean)
    return is_zero_or_one(parsed.value);
  return parsed.is_value() && to_column_kind(parsed.type) == kind && !can_only_be_time(parsed);
}

/// The same for a plain number of `type`.
bool convert_plain_cell(double& cell, CellType type, ColumnKind kind) {
  if (type != CellType::number) return false;
  if (kind == ColumnKind::boolean) return is_zero_or_one(cell);
  const auto days = kind == ColumnKind::date ? parse_compact_date(cell) : std::nullopt;
  cell = days.value_or(cell);
  return days.has_value();
}

}  // namespace

CellTypeCounts::CellTypeCounts(const Table& table, std::size_t field)
    : row_count(table.row_count), cell_counts(table.fields[field].token_cell_counts) {
  const auto get_count = [&](CellType type) -> auto& {
    return cell_counts[std::to_underlying(type)];
  };
  for (const Token& token : table.get_tokens(field)) {
    if (get_count(CellType::date) == 0 || has_other_date) break;
    has_other_date =
        token.parsed.type == CellType::date && !token.parsed.has_interpretation(dotted_time);
    has_dotted_time |= can_only_be_time(token.parsed);
  }
  get_count(CellType::number) += std::exchange(get_count(CellType::infinite), 0);
  for (const SourceRange& source_range : table.source_ranges)
    get_count(source_range.get_plain_cell_type(field)) += source_range.plain_cell_counts[field];
}

void CellTypeCounts::merge(const CellTypeCounts& other) {
  row_count += other.row_count;
  for (auto [count, more] : std::views::zip(cell_counts, other.cell_counts)) count += more;
  has_dotted_time |= other.has_dotted_time;
  has_other_date |= other.has_other_date;
}

std::size_t CellTypeCounts::operator[](CellType type) const {
  const std::size_t cell_count = cell_counts[std::to_underlying(type)];
  if (!has_dotted_time || has_other_date) return cell_count;
  if (type == CellType::time) return cell_count + cell_counts[std::to_underlying(CellType::date)];
  return type == CellType::date ? 0 : cell_count;
}

/// For a complete table, collects only the evidence that can affect the inferred type.
TypeEvidence::TypeEvidence(const Table& table, std::size_t field) : type_counts(table, field) {
  const bool is_segment = !table.is_complete;
  const CellType type = type_counts.find_most_frequent_type();
  if (is_segment) distinct_tokens = count_distinct_tokens(table, field);
  if (field == table.target && (is_segment || (type_counts[CellType::number] > 0 &&
                                               type_counts[CellType::number] < table.row_count)))
    first_distinct_values = find_first_distinct_values(table, field);
  if (field >= table.feature_field_count || table.fields[field].is_category || table.row_count == 0)
    return;
  if (type_counts[type] == 0) unit = find_shared_unit(table, field);
  if (type_counts[CellType::number] > 0) {
    has_only_compact_dates = is_true_for_all_numbers(table, field, [](double number) {
      return parse_compact_date(number) || is_sentinel_number(number);
    });
    has_only_zero_or_one = (is_segment || type_counts[CellType::boolean] > 0) &&
                           is_true_for_all_numbers(table, field, is_zero_or_one);
    sequence_start = find_sequence_start(table, field);
  }
  // A segment with one cell type rarely affects the result for a mixed column, and counting all its
  // cells would slow down every file, so only its first rows are counted.
  constexpr std::size_t sample_cell_count = 1 << 13;
  constexpr std::size_t min_row_count = 64;
  const bool is_mixed =
      type_counts[type] > 0 && type_counts[type] < type_counts.count_non_missing();
  if (is_mixed && (is_segment || !has_few_invalid_cells(type_counts, type))) {
    distinct_by_type = count_distinct_by_type(table, field, table.row_count);
  } else if (is_segment) {
    distinct_by_type = count_distinct_by_type(
        table, field, std::max(min_row_count, sample_cell_count / table.fields.size()));
  }
}

void TypeEvidence::merge(const TypeEvidence& other) {
  const auto earlier_row_count = static_cast<double>(type_counts.row_count);
  if (type_counts.row_count == 0) sequence_start = other.sequence_start;
  if (other.type_counts.row_count > 0 &&
      other.sequence_start != sequence_start.value_or(0) + earlier_row_count)
    sequence_start.reset();
  type_counts.merge(other.type_counts);
  has_only_compact_dates &= other.has_only_compact_dates;
  has_only_zero_or_one &= other.has_only_zero_or_one;
  for (std::size_t k = 0; k < cell_type_count; ++k)
    distinct_by_type[k].merge(other.distinct_by_type[k]);
  unit.merge(other.unit);
  for (const std::string& text : other.first_distinct_values)
    add_distinct_value(first_distinct_values, text);
  distinct_tokens.merge(other.distinct_tokens);
  quoted_na_count += other.quoted_na_count;
  sentinels.merge(other.sentinels);
  padding.merge(other.padding);
  version.merge(other.version);
  identifier.merge(other.identifier);
}

std::vector<TypeEvidence> collect_type_evidence(const Table& table, bool counts_tokens,
                                                ThreadPool& thread_pool) {
  const std::vector<Interval> plain_ranges = compute_plain_ranges(table, thread_pool);
  std::vector<SentinelEvidence> sentinels = collect_sentinel_evidence(table, plain_ranges);
  std::vector<TypeEvidence> all_evidence;
  all_evidence.reserve(table.fields.size());
  for (std::size_t field = 0; field < table.fields.size(); ++field) {
    TypeEvidence& evidence = all_evidence.emplace_back(table, field);
    evidence.sentinels = std::move(sentinels[field]);
    if (evidence.type_counts[CellType::missing] > 0) {
      for (const Token& token : table.get_tokens(field))
        evidence.quoted_na_count += token.parsed.may_be_label ? token.cell_count : 0;
    }
    if (field >= table.feature_field_count) continue;
    evidence.padding = {table, field, plain_ranges[field]};
    evidence.version = {table, field};
    if (evidence.type_counts[CellType::number] > 0) evidence.identifier = {table, field};
    if (table.is_complete && (counts_tokens || evidence.version.is_possible()))
      evidence.distinct_tokens = count_distinct_tokens(table, field);
  }
  return all_evidence;
}

CellType CellTypeCounts::find_most_frequent_type() const {
  constexpr std::array value_types{CellType::number, CellType::boolean, CellType::date,
                                   CellType::time};
  return *std::ranges::max_element(value_types, {}, [&](CellType type) { return (*this)[type]; });
}

void add_note(const Diagnostic& note, Column& column) {
  column.note = to_string(join_notes(column.note, note));
}

ColumnKind to_column_kind(CellType type) {
  if (type == CellType::boolean) return ColumnKind::boolean;
  if (type == CellType::date) return ColumnKind::date;
  return type == CellType::time ? ColumnKind::time : ColumnKind::number;
}

Column infer_column(const Field& field, const TypeEvidence& evidence, const Options& options) {
  const CellTypeCounts& type_counts = evidence.type_counts;
  Column column{field.name, ColumnKind::category};
  const CellType type = type_counts.find_most_frequent_type();
  const std::size_t non_missing_count = type_counts.count_non_missing();
  if (non_missing_count == 0) column.kind = ColumnKind::empty;
  if (non_missing_count > 0 && field.is_numeric) column.kind = ColumnKind::number;
  if (field.is_numeric && type_counts[type] == 0 && !evidence.unit.is_inconsistent)
    column.unit = evidence.unit.text;
  if (non_missing_count == 0 || field.is_numeric || field.is_category ||
      field.is_dictionary_encoded)
    return column;
  if (type == CellType::number && evidence.padding.indicates_codes()) {
    add_note(make_diagnostic("codes with leading zeros (@numeric reads them as numbers)"), column);
  } else if (type == CellType::date && !options.date_order &&
             evidence.version.indicates_codes(evidence.distinct_tokens.estimate_count())) {
    add_note(make_diagnostic("codes that resemble dates (@date_order reads them as dates)"),
             column);
  } else if (type_counts[type] == 0) {
    if (!evidence.unit.indicates_numbers()) return column;
    column.unit = evidence.unit.text;
    column.kind = ColumnKind::number;
  } else if (type_counts[type] == non_missing_count) {
    column.kind = type == CellType::number && has_compact_dates(evidence) ? ColumnKind::date
                                                                          : to_column_kind(type);
    if (column.kind == ColumnKind::number && field.can_be_excluded()) {
      if (evidence.identifier.indicates_identifier()) {
        column.kind = ColumnKind::identifier;
      } else if (is_row_number(evidence)) {
        add_note(make_diagnostic("looks like a row number, so consider @ignore"), column);
      }
    }
  } else if (type_counts[CellType::boolean] + type_counts[CellType::number] == non_missing_count &&
             evidence.has_only_zero_or_one) {
    column.kind = ColumnKind::boolean;
  } else if (type != CellType::boolean && (has_few_invalid_cells(type_counts, type) ||
                                           has_few_distinct_invalid_cells(evidence, type))) {
    column.kind = to_column_kind(type);
  } else if (type != CellType::boolean) {
    column.note = fmt::format("mixes {}s and text", to_string(to_column_kind(type)));
  }
  return column;
}

void convert_to_kind(Table& table, std::size_t field, ColumnKind kind,
                     const Diagnostic& suggested_fix) {
  const bool accepts_boolean =
      kind == ColumnKind::boolean ||
      (kind == ColumnKind::number && CellTypeCounts(table, field)[CellType::number] == 0);
  for (Token& token : table.get_tokens(field)) {
    const std::string_view text = table.get_text(token);
    if (convert_token(token.parsed, text, kind, accepts_boolean)) continue;
    if (token.parsed.type == CellType::infinite)
      table.reject_token(token, "{}{}", quote(text), infinite_value_message);
    table.reject_token(token, "{} is not a {}; {}", quote(text), to_string(kind), suggested_fix);
  }
  for (const SourceRange& source_range : table.source_ranges) {
    const CellType type = source_range.get_plain_cell_type(field);
    if (to_column_kind(type) == kind) continue;
    for (const std::size_t row : table.get_rows(source_range)) {
      double& cell = table.get_row(row)[field];
      if (!is_token(cell) && !convert_plain_cell(cell, type, kind))
        table.reject_cell(row, field, "{} is not a {}; {}",
                          quote(format_cell_value(cell, to_column_kind(type))), to_string(kind),
                          suggested_fix);
    }
  }
}

}  // namespace gradfit::table
