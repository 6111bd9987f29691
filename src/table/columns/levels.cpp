#include "table/columns/levels.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "table/columns/type_inference.hpp"
#include "table/limits.hpp"
#include "table/values/dates.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// From this magnitude, `format_class_label` writes an exponent.
constexpr double min_exponent_notation_value = 1e16;

/// Returns a key that is equal for all formats of one value. Other tools convert `Yes` to `true`
/// and `true` to `1`, so booleans match numbers if `has_two_levels` is set.
std::optional<std::pair<CellType, double>> make_value_key(std::string_view text,
                                                          const ParsedCell& parsed,
                                                          bool has_two_levels) {
  const CellType boolean_type = has_two_levels ? CellType::number : CellType::boolean;
  if (parsed.type == CellType::boolean) return std::pair(boolean_type, parsed.value);
  if (const std::optional<bool> yes_no = parse_yes_no(text))
    return std::pair(boolean_type, *yes_no ? 1.0 : 0.0);
  if (!parsed.is_value() || may_be_rounded_integer(parsed.value)) return std::nullopt;
  return std::pair(parsed.type, parsed.value);
}

bool is_level(const Token& token) {
  return token.cell_count > 0 && token.parsed.type != CellType::missing;
}

struct Spelling {
  std::string_view text;
  std::size_t cell_count = 0;
  double value = 0;  ///< The first sort key.
};

/// Whether two of `spellings` are equal after `normalize_level`.
bool has_spelling_variants(std::span<const Spelling> spellings) {
  const auto is_integer = [](const Spelling& spelling) {
    return std::ranges::all_of(spelling.text, is_digit);
  };
  Dictionary keys;
  return !std::ranges::all_of(spellings, is_integer) &&
         std::ranges::any_of(spellings, [&](const Spelling& spelling) {
           return !keys.add_name(normalize_level(spelling.text));
         });
}

/// Groups `spellings` by `normalize_level`. The most frequent is first in each group.
std::vector<std::vector<Spelling>> group_spellings(std::span<const Spelling> spellings) {
  std::vector<std::vector<Spelling>> groups;
  Dictionary keys;
  for (const Spelling& spelling : spellings) {
    const std::size_t key = keys.add(0, normalize_level(spelling.text));
    std::vector<Spelling>& group = key < groups.size() ? groups[key] : groups.emplace_back();
    group.push_back(spelling);
    if (std::pair(spelling.cell_count, spelling.text) >
        std::pair(group[0].cell_count, group[0].text))
      std::swap(group.front(), group.back());
  }
  return groups;
}

/// Whether letter case distinguishes levels, as in AA, Aa and aa, or in codes a to z and A to Z.
bool is_case_significant(const std::vector<std::vector<Spelling>>& groups) {
  // Up to this many single letters, as in m and f or y and n, case variants are typos.
  constexpr std::ptrdiff_t max_letter_count = 4;
  return groups.size() == 1 || std::ranges::count_if(groups, [](const auto& group) {
                                 return group.size() > 1 && group[0].text.size() == 1;
                               }) > max_letter_count;
}

/// Merges the spelling variants of each level, unless case is significant. Returns a note for the
/// user, or an empty string if there are no variants.
std::string merge_spellings(std::vector<Spelling>& spellings) {
  if (!has_spelling_variants(spellings)) return "";
  const auto groups = group_spellings(spellings);
  const auto& example =
      *std::ranges::find_if(groups, [](const auto& group) { return group.size() > 1; });
  if (is_case_significant(groups))
    return fmt::format("{} and {} kept as separate levels", quote(example[0].text),
                       quote(example[1].text));
  const std::size_t other_count = spellings.size() - groups.size() - 1;
  spellings.clear();
  for (const auto& group : groups) {
    Spelling& merged = spellings.emplace_back(Spelling{group[0].text});
    for (const Spelling& spelling : group) merged.cell_count += spelling.cell_count;
  }
  return fmt::format(
      "{} read as {}{}", quote(example[1].text), quote(example[0].text),
      other_count > 0 ? ", and " + format_count(other_count, "more such spelling") : "");
}

void sort_levels(std::vector<Spelling>& spellings) {
  for (Spelling& spelling : spellings) {
    const std::optional<double> value = parse_plain_number(spelling.text);
    spelling.value = value.value_or(0);
    if (value) continue;
    for (Spelling& other : spellings) other.value = 0;
    break;
  }
  const auto get_key = [](const Spelling& spelling) {
    return std::pair(spelling.value, spelling.text);
  };
  if (!std::ranges::is_sorted(spellings, {}, get_key)) std::ranges::sort(spellings, {}, get_key);
}

}  // namespace

std::string_view strip_point_zero(std::string_view text) {
  if (!text.ends_with(".0")) return text;
  const std::string_view integer_part = text.substr(0, text.size() - 2);
  return parse_plain_number(integer_part, no_decimal_separator) ? integer_part : text;
}

std::string normalize_level(std::string_view text) {
  std::string key = normalize_text(strip_point_zero(text));
  if (key.size() > 1 && key.ends_with('.')) key.pop_back();
  return key;
}

bool is_nearly_all_distinct(std::size_t distinct_count, std::size_t cell_count) {
  // A small table may have only one or two rows per level.
  constexpr std::size_t max_small_table_levels = 20;
  constexpr std::size_t min_unique_count = 5;
  return (2 * distinct_count > cell_count && distinct_count > max_small_table_levels) ||
         (distinct_count == cell_count && distinct_count >= min_unique_count);
}

void intern_numbers(Table& table, std::size_t field) {
  Dictionary dictionary;
  for (const SourceRange& source_range : table.source_ranges) {
    if (source_range.plain_cell_counts[field] == 0) continue;
    const CellType type = source_range.get_plain_cell_type(field);
    std::unordered_map<double, std::size_t> token_by_value;
    for (const std::size_t row : table.get_rows(source_range)) {
      double& cell = table.get_row(row)[field];
      if (is_token(cell)) continue;
      const auto [found, is_new] = token_by_value.try_emplace(cell);
      if (is_new)
        found->second = dictionary.add(field, format_cell_value(cell, to_column_kind(type)), 0);
      Token& token = dictionary.tokens[found->second];
      token.parsed = {cell, type};
      ++token.cell_count;
      cell = make_token_cell(table.tokens.size() + found->second);
    }
  }
  table.add_tokens(dictionary);
}

DistinctCount count_distinct_tokens(const Table& table, std::size_t field) {
  DistinctCount distinct_tokens;
  for (const Token& token : table.get_tokens(field)) {
    if (is_level(token)) distinct_tokens.add(table.get_text(token));
  }
  distinct_tokens.compact();
  return distinct_tokens;
}

bool is_free_text(const DistinctCount& distinct_tokens, std::size_t cell_count) {
  return !distinct_tokens.is_exact() &&
         is_nearly_all_distinct(
             static_cast<std::size_t>(DistinctCount::min_ratio * distinct_tokens.estimate_count()),
             cell_count);
}

Dictionary count_levels(const Table& table, std::size_t field, bool can_exclude) {
  const auto& token_cell_counts = table.fields[field].token_cell_counts;
  const std::size_t cell_count = std::reduce(token_cell_counts.begin(), token_cell_counts.end()) -
                                 table.fields[field].count_token_cells(CellType::missing);
  // The estimate avoids building a large dictionary of all tokens.
  if (can_exclude && 2 * table.get_tokens(field).size() > cell_count &&
      is_free_text(count_distinct_tokens(table, field), cell_count))
    return {};
  Dictionary counts;
  const auto tokens = table.get_tokens(field);
  const auto is_kept = [&] {
    return !can_exclude || !is_nearly_all_distinct(counts.tokens.size(), cell_count);
  };
  counts.add_names(
      tokens.size(),
      [&](std::size_t k) {
        return strip_point_zero(table.get_text(tokens[static_cast<std::ptrdiff_t>(k)]));
      },
      [&](std::size_t k) {
        const Token& token = tokens[static_cast<std::ptrdiff_t>(k)];
        return is_level(token) ? token.cell_count : 0;
      },
      is_kept);
  if (!is_kept()) return {};
  return counts;
}

void merge_levels(Dictionary& counts, const Dictionary& other) {
  for (const Token& token : other.tokens) {
    if (counts.tokens.size() <= max_level_count)
      counts.add(0, other.get_text(token), token.cell_count);
  }
}

Levels find_levels(const Schema& schema, std::size_t field, const Dictionary& counts,
                   bool can_exclude) {
  std::size_t cell_count = 0;
  for (const Token& token : counts.tokens) cell_count += token.cell_count;
  if (counts.tokens.size() > max_level_count) {
    fail("{}: the column {} has at least {} levels, and the limit is {}; exclude it with @ignore",
         schema.name, quote(schema.fields[field].name), counts.tokens.size(), max_level_count);
  }
  if (can_exclude && is_nearly_all_distinct(counts.tokens.size(), cell_count)) return {};
  std::vector<Spelling> spellings;
  spellings.reserve(counts.tokens.size());
  for (const Token& token : counts.tokens)
    spellings.push_back({counts.get_text(token), token.cell_count});
  Levels levels;
  if (!schema.fields[field].is_category && !spellings.empty())
    levels.note = merge_spellings(spellings);
  sort_levels(spellings);
  levels.names.assign_range(spellings | std::views::transform([](const Spelling& spelling) {
                              return std::string(spelling.text);
                            }));
  levels.cell_counts.assign_range(spellings | std::views::transform(&Spelling::cell_count));
  return levels;
}

class LevelIndex::Tables {
 public:
  using Match = std::optional<std::size_t>;  ///< Empty if several levels match.

  /// The tables for a text that is not exactly a level.
  struct Fallback {
    std::unordered_map<std::string, Match> by_normalized_text;
    std::map<std::pair<CellType, double>, Match> by_value;
  };

  const Dictionary& get_exact(std::span<const std::string> levels) {
    std::call_once(exact_flag_, [&] {
      Dictionary exact;
      exact.add_names(
          levels.size(), [&](std::size_t k) -> std::string_view { return levels[k]; },
          [](std::size_t /*k*/) { return 1; }, [] { return true; });
      exact_ = std::move(exact);
    });
    return exact_;
  }

  const Fallback& get_fallback(std::span<const std::string> levels) {
    std::call_once(fallback_flag_, [&] { fallback_ = build_fallback(levels); });
    return fallback_;
  }

 private:
  static Fallback build_fallback(std::span<const std::string> levels) {
    const auto insert_match = [](auto& matches, auto key, std::size_t level) {
      const auto [found, is_new] = matches.try_emplace(std::move(key), level);
      if (!is_new) found->second.reset();
    };
    Fallback fallback;
    fallback.by_normalized_text.reserve(levels.size());
    for (std::size_t k = 0; k < levels.size(); ++k) {
      insert_match(fallback.by_normalized_text, normalize_level(levels[k]), k);
      if (const auto key = make_value_key(levels[k], parse_cell(levels[k]), levels.size() == 2))
        insert_match(fallback.by_value, *key, k);
    }
    return fallback;
  }

  std::once_flag exact_flag_;
  std::once_flag fallback_flag_;
  Dictionary exact_;
  Fallback fallback_;
};

LevelIndex::LevelIndex(std::span<const std::string> levels)
    : levels_(levels), tables_(std::make_shared<Tables>()) {}

void LevelIndex::build_tables() const {
  tables_->get_exact(levels_);
  tables_->get_fallback(levels_);
}

std::optional<std::size_t> LevelIndex::find(std::string_view text, const ParsedCell& parsed) {
  // The tokens of a sorted dictionary need no hash table, even if it lacks some of the levels.
  constexpr std::size_t max_skipped_count = 4;
  for (std::size_t level = next_level_;
       level < std::min(levels_.size(), next_level_ + max_skipped_count); ++level) {
    if (levels_[level] == text) return (next_level_ = level + 1) - 1;
  }
  const Dictionary& exact = tables_->get_exact(levels_);
  for (const std::string_view spelling : {text, strip_point_zero(text)}) {
    if (const auto found = exact.find_name(spelling)) return (next_level_ = *found + 1) - 1;
  }
  const auto& [by_normalized_text, by_value] = tables_->get_fallback(levels_);
  if (const auto found = by_normalized_text.find(normalize_level(text));
      found != by_normalized_text.end())
    return found->second;
  // Models of gradfit 0.4 name the level of a long Arrow decimal by its rounded value, as in 1e+18.
  if (parsed.type == CellType::number && std::abs(parsed.value) >= min_exponent_notation_value) {
    if (const auto found = exact.find_name(format_class_label(parsed.value))) return found;
  }
  const auto key = make_value_key(text, parsed, levels_.size() == 2);
  const auto found = key ? by_value.find(*key) : by_value.end();
  return found == by_value.end() ? std::nullopt : found->second;
}

}  // namespace gradfit::table
