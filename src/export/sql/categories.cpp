#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "export/literals.hpp"
#include "export/sql/cells.hpp"
#include "export/sql/features.hpp"

namespace gradfit::exporting::sql {
namespace {

/// A CASE tests its branches in turn. With more than this many, a join and the sort that restores
/// the row order are faster in DuckDB.
constexpr std::size_t max_branch_count = 100;

/// Returns the literals of the levels, then those of a missing value and of an unseen level.
std::vector<std::string> quote_level_names(const Dialect& dialect, const Column& column) {
  std::vector<std::string> names = column.levels;
  for (std::string name : {"(missing)", "(unseen)"}) {
    while (std::ranges::contains(column.levels, name)) name += '_';
    names.push_back(name);
  }
  for (std::string& name : names) name = dialect.quote_string(name);
  return names;
}

/// Generates the SQL that converts the cells of a category to the names of their levels.
class CategoryReader {
 public:
  CategoryReader(Query& query, const ExportColumn& export_column)
      : export_column_(export_column),
        lookup_(export_column.levels),
        dialect_(query.get_dialect()),
        reader_(query, export_column),
        scope_(reader_.get_scope()),
        raw_text_(dialect_.to_text(reader_.get_cell())),
        level_count_(export_column.column.levels.size()),
        names_(quote_level_names(dialect_, export_column.column)) {}

  ColumnFeatures read_features() && {
    ColumnFeatures features;
    // Most cells are a level's exact name. The text of those is NULL, so they are not parsed.
    std::string is_inexact = fmt::format("{} NOT IN ({})", raw_text_,
                                         fmt::join(std::span(names_).first(level_count_), ", "));
    if (level_count_ == 0) is_inexact.clear();
    if (level_count_ > max_branch_count) {
      features.effect_table = define_effect_table();
      // SQLite builds no index for a key that has the type affinity of a cast.
      const std::string key =
          scope_.define_value("exact text", "coalesce({}, {})", raw_text_, names_[level_count_]);
      const std::string level = scope_.query.join_table(features.effect_table, key)[0];
      is_inexact = fmt::format("coalesce({0}, {1}) IN ({1}, {2})", level, names_.back(),
                               names_[level_count_]);
    }
    const std::string text = reader_.define_text(is_inexact);
    const std::vector<std::string> markers = reader_.list_marker_conditions();
    const auto format_missing_branch = [&](const std::string& lower_text) {
      std::vector<std::string> conditions = markers;
      conditions.push_back(reader_.format_is_missing_text(lower_text));
      return fmt::format("WHEN {} THEN {}", fmt::join(conditions, " OR "), names_[level_count_]);
    };

    branches_.push_back(
        fmt::format("WHEN {} IS NULL THEN {}", reader_.get_cell(), names_[level_count_]));
    if (has_typed_shortcut()) {
      branches_.push_back(
          fmt::format("WHEN {} THEN CASE{}\n        {} ELSE {} END",
                      dialect_.number.has_type(reader_.get_cell()), format_typed_branches(),
                      format_missing_branch(reader_.format_lower_text()), names_.back()));
    }
    branches_.push_back(fmt::format("WHEN {} IS NULL THEN {}", text, raw_text_));
    branches_.push_back(format_missing_branch(text));
    add_exact_branches();
    add_normalized_branches(text);
    if (!lookup_.numeric.empty())
      add_lookup(reader_.read_number(), lookup_.numeric, format_double_literal);
    if (!lookup_.instants.empty()) {
      add_lookup(
          fmt::format("round({} * {})", reader_.read_date(), LevelLookup::milliseconds_per_day),
          lookup_.instants, format_double_literal);
    }
    features.value =
        fmt::format("CASE {}\n      ELSE {} END", fmt::join(branches_, "\n      "), names_.back());
    return features;
  }

 private:
  [[nodiscard]] ConstantTable define_effect_table() const {
    std::vector<std::string> suffixes{" (level)"};
    std::vector<std::string> rows = names_;
    for (const std::vector<double>& effects : export_column_.effects) {
      if (!export_column_.has_main_effect) break;
      suffixes.emplace_back(" (coefficient)");
      for (const auto [level, effect] : std::views::enumerate(effects)) {
        // The first row determines the type.
        const std::string literal = format_double_literal(effect);
        rows[static_cast<std::size_t>(level)] +=
            ", " + (level == 0 ? dialect_.double_literal(literal) : literal);
      }
    }
    if (export_column_.is_table_axis) {
      suffixes.emplace_back(" (index)");
      for (auto [level, row] : std::views::enumerate(rows)) row += fmt::format(", {}", level);
    }
    return scope_.query.define_table(scope_.column_name, suffixes, rows, true);
  }

  /// Returns whether a column of numbers or booleans can be matched without a cast to text.
  [[nodiscard]] bool has_typed_shortcut() const {
    // Above this, distinct integer codes may round to the same double.
    constexpr double max_exact_integer = 0x1p53;
    return dialect_.folds_type_tests && level_count_ <= max_branch_count &&
           std::set(std::from_range, lookup_.numeric | std::views::values).size() == level_count_ &&
           std::ranges::all_of(lookup_.numeric | std::views::keys,
                               [](double number) { return std::abs(number) < max_exact_integer; });
  }

  std::string format_typed_branches() {
    std::string branches;
    for (const auto& [number, level] : lookup_.numeric) {
      branches += fmt::format("\n        WHEN {} = {} THEN {}", reader_.read_number(),
                              format_double_literal(number), names_[level]);
    }
    return branches;
  }

  void add_exact_branches() {
    const auto quote_string = [&](const std::string& text) { return dialect_.quote_string(text); };
    std::map padded = lookup_.exact;
    std::erase_if(padded, [](const auto& entry) {
      return trim_characters(entry.first, whitespace_characters) == entry.first;
    });
    add_lookup(raw_text_, padded, quote_string);
    add_lookup(dialect_.trim_whitespace(raw_text_), lookup_.exact, quote_string);
  }

  /// A final full stop is ignored. A CASE lists each key with and without it, which is shorter.
  void add_normalized_branches(const std::string& text) {
    const auto quote_string = [&](const std::string& key) {
      return dialect_.quote_lower_string(key);
    };
    if (lookup_.normalized.size() > max_branch_count) {
      add_lookup(
          fmt::format("CASE WHEN {0} LIKE '_%.' THEN substr({0}, 1, length({0}) - 1) ELSE {0} END",
                      text),
          lookup_.normalized, quote_string);
      return;
    }
    std::map<std::string, std::size_t> spellings;
    for (const auto& [key, level] : lookup_.normalized) {
      if (key.size() == 1 || !key.ends_with('.')) spellings.emplace(key, level);
      spellings.emplace(key + '.', level);
    }
    add_case_branches(text, spellings, quote_string);
  }

  /// Adds the branches that map the expression `key` to its level in `levels`.
  template <class Map, class Format>
  void add_lookup(const std::string& key, const Map& levels, const Format& format_key) {
    if (levels.size() <= max_branch_count) return add_case_branches(key, levels, format_key);
    std::vector<std::string> rows;
    rows.reserve(levels.size());
    for (const auto& [entry, level] : levels)
      rows.push_back(fmt::format("{}, {}", format_key(entry), names_[level]));
    // The database's `lower` may make two keys equal.
    const std::array<std::string, 2> suffixes{" (spelling)", " (level)"};
    const ConstantTable table =
        scope_.query.define_table(scope_.column_name, suffixes, rows, false);
    const std::string level = scope_.query.join_table(table, scope_.define_value("key", key))[1];
    branches_.push_back(fmt::format("WHEN {0} IS NOT NULL THEN {0}", level));
  }

  template <class Map, class Format>
  void add_case_branches(const std::string& key, const Map& levels, const Format& format_key) {
    std::map<std::size_t, std::vector<std::string>> keys_by_level;
    for (const auto& [entry, level] : levels) keys_by_level[level].push_back(format_key(entry));
    for (const auto& [level, keys] : keys_by_level)
      branches_.push_back(
          fmt::format("WHEN {} THEN {}", format_membership(key, keys), names_[level]));
  }

  const ExportColumn& export_column_;
  const LevelLookup& lookup_;
  const Dialect& dialect_;
  CellReader reader_;
  const ColumnScope& scope_;
  std::string raw_text_;
  std::size_t level_count_;
  std::vector<std::string> names_;  ///< The result of `quote_level_names`.
  std::vector<std::string> branches_;
};

}  // namespace

ColumnFeatures read_category(Query& query, const ExportColumn& export_column) {
  return CategoryReader(query, export_column).read_features();
}

void add_category_terms(Query& query, const ExportColumn& export_column, ColumnFeatures& features,
                        MarginTerms& terms) {
  if (!export_column.has_main_effect && !export_column.is_table_axis) return;
  std::vector<std::string> joined_values;
  if (!features.effect_table.name.empty()) {
    joined_values = query.join_table(features.effect_table, features.value);
    if (export_column.is_table_axis) features.level_index = joined_values.back();
  }
  if (!export_column.has_main_effect) return;
  const Dialect& dialect = query.get_dialect();
  for (std::size_t k = 0; k < terms.size(); ++k) {
    if (!joined_values.empty()) {
      terms[k].push_back(joined_values[k + 1]);
      continue;
    }
    std::vector literals(std::from_range,
                         export_column.effects[k] | std::views::transform(format_double_literal));
    literals.back() = dialect.double_literal(literals.back());
    terms[k].push_back(format_level_case(dialect, export_column.column, features.value, literals));
  }
}

std::string format_level_case(const Dialect& dialect, const Column& column,
                              const std::string& value, std::span<const std::string> results,
                              std::size_t depth) {
  const std::vector<std::string> names = quote_level_names(dialect, column);
  const std::string branch_start = format_branch_start(depth);
  std::string text = "CASE " + value;
  for (std::size_t level = 0; level < column.feature_count(); ++level)
    text += fmt::format("{}WHEN {} THEN {}", branch_start, names[level], results[level]);
  return fmt::format("{}{}ELSE {} END", text, branch_start, results.back());
}

}  // namespace gradfit::exporting::sql
