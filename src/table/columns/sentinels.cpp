#include "table/columns/sentinels.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <ranges>

#include "core/rows.hpp"
#include "table/values/dates.hpp"

namespace gradfit::table {
namespace {

/// Magnitudes, ascending: runs of nines and related survey codes, the limits of integer types,
/// 1900-01-01 and 9999-12-31 as digits, the latter as a spreadsheet serial number, and the fill
/// values of scientific formats.
constexpr auto sentinel_magnitudes = std::to_array<double>(
    {97,         98,         99,         99.9,       99.99,    777,      888,      997,
     998,        999,        999.25,     999.9,      999.99,   7777,     8888,     9997,
     9998,       9999,       9999.9,     9999.99,    32767,    32768,    65535,    99998,
     99999,      999999,     2958465,    9999999,    19000101, 99991231, 99999999, 999999999,
     2147483647, 2147483648, 4294967295, 9999999999, 1e20,     1e30});

constexpr double count_days(int year, int month, int day) {
  return std::chrono::sys_days(std::chrono::year(year) / month / day).time_since_epoch().count();
}

/// The minimum, epoch and maximum dates of common databases and spreadsheets, and conventional
/// far-future dates.
constexpr std::array sentinel_dates{
    count_days(1, 1, 1),      count_days(1000, 1, 1),   count_days(1753, 1, 1),
    count_days(1800, 1, 1),   count_days(1899, 12, 30), count_days(1899, 12, 31),
    count_days(1900, 1, 1),   count_days(1970, 1, 1),   count_days(2099, 1, 1),
    count_days(2099, 12, 31), count_days(2262, 4, 11),  count_days(2999, 1, 1),
    count_days(2999, 12, 31), count_days(3000, 1, 1),   count_days(4712, 12, 31),
    count_days(9999, 1, 1),   count_days(9999, 9, 9),   count_days(9999, 12, 31)};

/// The distance from the other values, in multiples of their range's width. A top-coded income of
/// 99999 is closer.
constexpr double min_feature_distance = 3;
/// Larger, because a false match in a feature only adds a missing indicator, but in the target
/// drops the row.
constexpr double min_target_distance = 8;

/// The key under which a value is counted and matched.
double round_for_match(double value, CellType type) {
  return type == CellType::date ? std::floor(value) : value;
}

bool is_candidate(double value, CellType type) {
  if (type == CellType::date) return std::ranges::binary_search(sentinel_dates, std::floor(value));
  return type == CellType::number && is_sentinel_number(value);
}

void add_value(double value, CellType type, std::size_t cell_count, SentinelEvidence& evidence) {
  if (is_candidate(value, type)) {
    evidence.add_candidate({round_for_match(value, type), cell_count});
  } else {
    evidence.range.extend({value, value});
  }
}

std::size_t count_plain_cells(const Table& table, std::size_t field) {
  std::size_t count = 0;
  for (const SourceRange& source_range : table.source_ranges)
    count += source_range.plain_cell_counts[field];
  return count;
}

struct PlainRanges {
  /// Adding several rows at once keeps a range in registers between them.
  template <std::size_t RowCount>
  void add_rows(const double* __restrict cells) {
    double* __restrict lows = low.data();
    double* __restrict highs = high.data();
    const std::size_t field_count = low.size();
    for (std::size_t field = 0; field < field_count; ++field) {
      double min = lows[field];
      double max = highs[field];
      for (std::size_t row = 0; row < RowCount; ++row) {
        // A token is a NaN, which fails both comparisons.
        const double cell = cells[row * field_count + field];
        min = cell < min ? cell : min;
        max = cell > max ? cell : max;
      }
      lows[field] = min;
      highs[field] = max;
    }
  }

  void merge(const PlainRanges& other) {
    for (std::size_t field = 0; field < low.size(); ++field) {
      low[field] = std::min(low[field], other.low[field]);
      high[field] = std::max(high[field], other.high[field]);
    }
  }

  std::vector<double> low;
  std::vector<double> high;
};

}  // namespace

bool is_sentinel_number(double number) {
  return std::abs(number) >= sentinel_magnitudes.front() &&
         std::ranges::binary_search(sentinel_magnitudes, std::abs(number));
}

void SentinelEvidence::add_candidate(Candidate candidate) {
  auto found = std::ranges::lower_bound(candidates, candidate.value, {}, &Candidate::value);
  if (found == candidates.end() || found->value != candidate.value)
    found = candidates.insert(found, {candidate.value, 0});
  found->cell_count += candidate.cell_count;
}

void SentinelEvidence::merge(const SentinelEvidence& other) {
  for (const Candidate candidate : other.candidates) add_candidate(candidate);
  range.extend(other.range);
}

std::vector<double> SentinelEvidence::find_sentinels(ColumnKind kind, std::size_t value_count,
                                                     bool is_target) const {
  const double min_distance = is_target ? min_target_distance : min_feature_distance;
  // A large number in nearly every row is a cap, such as 999 days for "never", not a missing value.
  constexpr double max_cap_fraction = 0.9;
  std::vector<double> sentinels;
  if (!(range.low < range.high)) return sentinels;
  for (const auto [value, cell_count] : candidates) {
    const double distance = std::max(range.low - value, value - range.high);
    bool is_far = distance > min_distance * (range.high - range.low);
    if (kind == ColumnKind::number && !parse_compact_date(value)) {
      // 99 is plausible among values of 70 to 75. A negative value in a non-negative column is not.
      is_far &= std::abs(value) > 2 * std::max(-range.low, range.high);
      is_far |= value < 0 && range.low >= 0;
      if (value > 0 &&
          static_cast<double>(cell_count) > max_cap_fraction * static_cast<double>(value_count))
        continue;
    }
    if (is_far && cell_count > 1) sentinels.push_back(value);
  }
  return sentinels;
}

std::vector<Interval> compute_plain_ranges(const Table& table, ThreadPool& thread_pool) {
  const std::size_t field_count = table.fields.size();
  const RowPartition chunks(table.row_count, static_cast<double>(table.row_count * field_count),
                            2 * static_cast<double>(field_count));
  const PlainRanges merged =
      thread_pool.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
        PlainRanges ranges{std::vector(field_count, HUGE_VAL), std::vector(field_count, -HUGE_VAL)};
        const RowRange rows = chunks[chunk];
        std::size_t row = rows.first;
        for (; row + 4 <= rows.last; row += 4) ranges.add_rows<4>(table.get_row(row));
        for (; row < rows.last; ++row) ranges.add_rows<1>(table.get_row(row));
        return ranges;
      });
  const auto make_interval = [](double low, double high) { return Interval{low, high}; };
  return {std::from_range, std::views::zip_transform(make_interval, merged.low, merged.high)};
}

std::vector<SentinelEvidence> collect_sentinel_evidence(const Table& table,
                                                        std::span<const Interval> plain_ranges) {
  std::vector<SentinelEvidence> evidence(table.fields.size());
  // A candidate between two other values is not far from them, so most fields need no scan.
  std::vector<std::size_t> fields_to_scan;
  for (std::size_t field = 0; field < evidence.size(); ++field) {
    for (const Token& token : table.get_tokens(field)) {
      if (token.parsed.is_value())
        add_value(token.parsed.value, token.parsed.type, token.cell_count, evidence[field]);
    }
    const auto has_candidate_at_bound = [&](const SourceRange& source_range) {
      return is_candidate(plain_ranges[field].low, source_range.get_plain_cell_type(field)) ||
             is_candidate(plain_ranges[field].high, source_range.get_plain_cell_type(field));
    };
    if (std::ranges::any_of(table.source_ranges, has_candidate_at_bound)) {
      fields_to_scan.push_back(field);
    } else {
      evidence[field].range.extend(plain_ranges[field]);
    }
  }
  // The range only grows, so a complete table stops scanning a field once its range is wide enough.
  const auto has_no_sentinel = [&](std::size_t field) {
    const Interval range = evidence[field].range;
    const Interval plain_range = plain_ranges[field];
    return table.is_complete &&
           table.fields[field].count_token_cells(CellType::missing) +
                   count_plain_cells(table, field) ==
               table.row_count &&
           plain_range.high - plain_range.low <= min_feature_distance * (range.high - range.low) &&
           (plain_range.low >= 0 || range.low < 0);
  };
  constexpr std::size_t check_period = 256;  // Rows, so that the checks cost little.
  for (const SourceRange& source_range : table.source_ranges) {
    for (const std::size_t row : table.get_rows(source_range)) {
      if (fields_to_scan.empty()) break;
      const double* cells = table.get_row(row);
      for (const std::size_t field : fields_to_scan) {
        if (!is_token(cells[field]))
          add_value(cells[field], source_range.get_plain_cell_type(field), 1, evidence[field]);
      }
      if ((row + 1) % check_period == 0) std::erase_if(fields_to_scan, has_no_sentinel);
    }
  }
  return evidence;
}

std::string Sentinel::format_value() const {
  return format_cell_value(value, is_date ? ColumnKind::date : ColumnKind::number);
}

void replace_sentinels(Table& table, std::span<const Sentinel> sentinels) {
  if (sentinels.empty()) return;
  const ParsedCell missing{0, CellType::missing};
  const auto is_match = [](const Sentinel& sentinel, double value) {
    return round_for_match(value, sentinel.is_date ? CellType::date : CellType::number) ==
           sentinel.value;
  };
  Dictionary blanks;
  std::vector<std::size_t> blank_indices;
  for (const Sentinel& sentinel : sentinels) {
    for (Token& token : table.get_tokens(sentinel.field)) {
      if (token.parsed.is_value() && is_match(sentinel, token.parsed.value))
        table.set_parsed_cell(token, missing);
    }
    blank_indices.push_back(blanks.add(sentinel.field, "", 0));
    blanks.tokens.back().parsed = missing;
  }
  for (SourceRange& source_range : table.source_ranges) {
    for (const std::size_t row : table.get_rows(source_range)) {
      for (std::size_t k = 0; k < sentinels.size(); ++k) {
        double& cell = table.get_row(row)[sentinels[k].field];
        if (!is_match(sentinels[k], cell)) continue;
        cell = make_token_cell(table.tokens.size() + blank_indices[k]);
        ++blanks.tokens[blank_indices[k]].cell_count;
        --source_range.plain_cell_counts[sentinels[k].field];
      }
    }
  }
  table.add_tokens(blanks);
}

}  // namespace gradfit::table
