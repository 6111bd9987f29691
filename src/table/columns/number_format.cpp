#include "table/columns/number_format.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace gradfit::table {
namespace {

/// `decimal_point` or `decimal_comma`, if it is known.
using OptionalSeparator = std::optional<std::size_t>;

constexpr std::array<std::string_view, 2> separator_names{"point", "comma"};

std::size_t to_interpretation(char decimal) {
  return decimal == ',' ? decimal_comma : decimal_point;
}

/// The evidence of one column in one source, with tokens for error messages.
struct ColumnEvidence : DecimalSeparatorEvidence {
  std::array<const Token*, 2> first_requiring_token = {};  ///< Per separator.
  const Token* first_ambiguous_token = nullptr;
};

/// Determines the decimal separator of the number columns `fields` in one source.
class DecimalSeparatorResolver {
 public:
  DecimalSeparatorResolver(const Table& table, const SourceRange& source_range,
                           std::span<const std::size_t> fields,
                           std::span<const DecimalSeparatorEvidence> merged_evidence = {})
      : table_(table),
        source_range_(source_range),
        plain_separator_(to_interpretation(source_range.decimal.value_or('.'))),
        fields_(fields),
        merged_evidence_(merged_evidence) {}

  [[nodiscard]] DecimalSeparatorEvidence collect_evidence(std::size_t field) const {
    DecimalSeparatorEvidence evidence = collect_token_evidence(field);
    if (!evidence.is_required[plain_separator_])
      evidence.is_required[plain_separator_] = has_plain_fraction(field);
    return evidence;
  }

  /// Does not read the plain numbers, which would cost an extra pass for every table of integers.
  [[nodiscard]] std::optional<NumberStyle> detect_number_style() const {
    std::optional<char> decimal = source_range_.decimal;
    for (std::size_t k = 0; k < fields_.size() && !decimal; ++k) {
      if (collect_token_evidence(fields_[k]).is_required[decimal_comma]) decimal = ',';
    }
    return decimal ? std::optional(NumberStyle{source_range_.separator, *decimal}) : std::nullopt;
  }

  /// Sets the value of each ambiguous token.
  void resolve(const Options& options) {
    for (const std::size_t field : fields_) {
      const ColumnEvidence evidence = collect_token_evidence(field);
      const OptionalSeparator decimal =
          options.decimal ? check_given_separator(evidence, options.decimal->front())
                          : detect_column_separator(field, evidence);
      if (!evidence.first_ambiguous_token) continue;
      const std::size_t interpretation = decimal ? *decimal : infer_separator_from_file(evidence);
      for (Token& token : table_.get_tokens(table_.get_token_indices(source_range_, field)))
        token.parsed.value =
            get_interpreted_value(interpretation, table_.get_text(token), token.parsed);
    }
  }

 private:
  [[nodiscard]] ColumnEvidence collect_token_evidence(std::size_t field) const {
    ColumnEvidence evidence;
    evidence.has_separator_independent_number = source_range_.plain_cell_counts[field] > 0;
    for (const Token& token : table_.get_tokens(table_.get_token_indices(source_range_, field))) {
      const ParsedCell& parsed = token.parsed;
      if (parsed.type != CellType::number) continue;
      if (parsed.is_ambiguous) {
        if (!evidence.first_ambiguous_token) evidence.first_ambiguous_token = &token;
        evidence.has_ambiguous_trailing_zero |= table_.get_text(token).ends_with('0');
      } else if (parsed.has_interpretation(decimal_point) &&
                 parsed.has_interpretation(decimal_comma)) {
        evidence.has_separator_independent_number = true;
      } else {
        const auto decimal =
            parsed.has_interpretation(decimal_point) ? decimal_point : decimal_comma;
        if (!std::exchange(evidence.is_required[decimal], true))
          evidence.first_requiring_token[decimal] = &token;
      }
    }
    if (!merged_evidence_.empty()) evidence.merge(merged_evidence_[field]);
    return evidence;
  }

  /// Whether a plain number of `field` has a fraction, which was parsed with `plain_separator_`.
  [[nodiscard]] bool has_plain_fraction(std::size_t field) const {
    return source_range_.separator != 0 &&
           std::ranges::any_of(table_.get_rows(source_range_), [&](std::size_t row) {
             const double cell = table_.get_row(row)[field];
             return !is_token(cell) && cell != std::floor(cell);
           });
  }

  /// Returns the interpretation for `--decimal`. Throws `Error` if a token requires the other one.
  [[nodiscard]] OptionalSeparator check_given_separator(const ColumnEvidence& evidence,
                                                        char decimal) const {
    if (const Token* conflicting_token =
            evidence.first_requiring_token[1 - to_interpretation(decimal)]) {
      table_.reject_token(
          *conflicting_token,
          "{} is not a number with the decimal separator '{}'; correct it, or change @decimal",
          quote(table_.get_text(*conflicting_token)), decimal);
    }
    return to_interpretation(decimal);
  }

  /// Returns the separator that the column's own cells require. Throws `Error` if they require
  /// both.
  [[nodiscard]] OptionalSeparator detect_column_separator(std::size_t field,
                                                          const ColumnEvidence& evidence) const {
    const Token* conflicting_token = evidence.first_requiring_token[1 - plain_separator_];
    if (!conflicting_token && !evidence.first_ambiguous_token) return plain_separator_;
    const bool requires_plain_separator =
        evidence.is_required[plain_separator_] || has_plain_fraction(field);
    if (conflicting_token && requires_plain_separator) {
      table_.reject_token(*conflicting_token,
                          "{} does not match the decimal {} of this column's other numbers; "
                          "correct it, or if the column is a category add @categorical",
                          quote(table_.get_text(*conflicting_token)),
                          separator_names[plain_separator_]);
    }
    if (evidence.is_required[1 - plain_separator_]) return 1 - plain_separator_;
    return requires_plain_separator ? OptionalSeparator(plain_separator_) : std::nullopt;
  }

  /// Returns for each separator whether any column of the file requires it.
  const std::array<bool, 2>& get_file_separators() {
    if (file_separators_) return *file_separators_;
    auto& is_used = file_separators_.emplace();
    if (source_range_.decimal) is_used[plain_separator_] = true;
    for (const std::size_t field : fields_) {
      const ColumnEvidence evidence = collect_token_evidence(field);
      for (const std::size_t decimal : {decimal_point, decimal_comma})
        is_used[decimal] |= evidence.is_required[decimal];
      is_used[plain_separator_] = is_used[plain_separator_] || has_plain_fraction(field);
    }
    return is_used;
  }

  /// Infers a column's separator from the other columns, the table's `number_style`, or convention.
  /// Throws `Error` at the first ambiguous token if these do not determine it.
  std::size_t infer_separator_from_file(const ColumnEvidence& evidence) {
    const auto [has_points, has_commas] = get_file_separators();
    if (has_points != has_commas) return has_points ? decimal_point : decimal_comma;
    const std::optional<NumberStyle>& style = table_.number_style;
    if (!has_points && style &&
        (style->separator == source_range_.separator || source_range_.column_count == 1))
      return to_interpretation(style->decimal);
    const std::string_view text = table_.get_text(*evidence.first_ambiguous_token);
    const bool is_contradicted =
        (has_commas || (style && style->decimal == ',')) && source_range_.separator != ',';
    const bool has_comma = text.contains(',');
    // Files with decimal commas use semicolons, and 1.200 in a column with 850 is rarely a
    // fraction.
    const bool is_conventional =
        has_comma ? source_range_.separator == ','
                  : source_range_.separator != ';' && !(evidence.has_ambiguous_trailing_zero &&
                                                        evidence.has_separator_independent_number);
    if (is_conventional && !is_contradicted) return decimal_point;
    table_.reject_token(*evidence.first_ambiguous_token,
                        "the {} in {} may be a decimal or a thousands separator; specify the "
                        "decimal separator with @decimal('.') or @decimal(',')",
                        separator_names[has_comma ? decimal_comma : decimal_point], quote(text));
  }

  const Table& table_;
  const SourceRange& source_range_;
  std::size_t plain_separator_;  ///< The interpretation with which plain numbers were parsed.
  std::span<const std::size_t> fields_;
  std::span<const DecimalSeparatorEvidence> merged_evidence_;
  std::optional<std::array<bool, 2>> file_separators_;
};

void set_number_style(Table& table, std::span<const std::size_t> fields) {
  for (const SourceRange& source_range : table.source_ranges) {
    if (table.number_style) return;
    table.number_style =
        DecimalSeparatorResolver(table, source_range, fields).detect_number_style();
  }
}

}  // namespace

void DecimalSeparatorEvidence::merge(const DecimalSeparatorEvidence& other) {
  for (const std::size_t decimal : {decimal_point, decimal_comma})
    is_required[decimal] |= other.is_required[decimal];
  has_separator_independent_number |= other.has_separator_independent_number;
  has_ambiguous_trailing_zero |= other.has_ambiguous_trailing_zero;
}

std::vector<DecimalSeparatorEvidence> collect_decimal_separator_evidence(
    Table& table, std::span<const Column> columns) {
  const std::vector<std::size_t> fields = find_fields(columns, ColumnKind::number);
  set_number_style(table, fields);
  std::vector<DecimalSeparatorEvidence> evidence(columns.size());
  const DecimalSeparatorResolver resolver(table, table.source_ranges.front(), fields);
  for (const std::size_t field : fields) evidence[field] = resolver.collect_evidence(field);
  return evidence;
}

void resolve_number_format(Table& table, std::span<const Column> columns, const Options& options,
                           std::span<const DecimalSeparatorEvidence> merged_evidence) {
  const std::vector<std::size_t> fields = find_fields(columns, ColumnKind::number);
  set_number_style(table, fields);
  for (const SourceRange& source_range : table.source_ranges)
    DecimalSeparatorResolver(table, source_range, fields, merged_evidence).resolve(options);
}

}  // namespace gradfit::table
