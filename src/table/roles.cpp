#include "table/roles.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "table/formula_fields.hpp"
#include "table/values/missing_option.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

/// Assigns the columns of a table's last source to the roles feature, target, weight, offset and
/// exposure.
class RoleAssigner {
 public:
  RoleAssigner(std::span<const std::string> names, Table& table)
      : names_(names),
        table_(table),
        source_range_(table.source_ranges.back()),
        finder_(names),
        field_by_column_(names.size()),
        has_role_(names.size()) {}

  /// Creates the table's fields from the columns of its first source.
  void assign_first_source(const Options& options, const ReadSpec& spec) {
    for (const Column& column : spec.columns.value_or(std::span<const Column>())) {
      const std::size_t field =
          add_field(claim_column(find_column(column.name, "the model"), column.name));
      table_.fields[field].is_category = column.kind == ColumnKind::category;
    }
    const auto claim_if = [&](bool is_read, const std::optional<std::string>& name,
                              const Diagnostic& purpose) {
      return is_read && name ? std::optional(claim_column(find_column(*name, purpose)))
                             : std::nullopt;
    };
    const bool has_weight =
        !spec.is_weight_optional || (options.weight && finder_.find(*options.weight));
    auto target = claim_if(spec.reads_target, options.target, "the target");
    std::optional<std::size_t> weight;
    if (spec.reads_target && has_weight && options.weight)
      weight = find_column(*options.weight, make_diagnostic("@weight"));
    // A formula may use the weight too.
    if (weight && !(options.formula && field_by_column_[*weight])) claim_column(*weight);
    const auto offset = claim_if(true, options.offset, make_diagnostic("@offset"));
    const auto exposure = claim_if(true, options.exposure, make_diagnostic("@exposure"));
    for (const std::size_t column : find_columns(options.ignore, make_diagnostic("@ignore")))
      claim_column(column);
    for (const std::size_t column : find_columns(options.features, make_diagnostic("@features")))
      table_.fields[add_field(claim_column(column))].is_selected = true;
    const auto split_column = spec.columns
                                  ? std::nullopt
                                  : claim_split_column(options, {target, weight, offset, exposure});
    if (spec.reads_target && options.formula)
      read_formula(*options.formula, spec, {weight, split_column}, target);
    if (spec.reads_target && !target) target = claim_column(find_last_unassigned_column());
    for (std::size_t j = 0; j < names_.size() && !spec.columns; ++j) {
      if (has_role_[j]) continue;
      if (options.features.empty() && !options.formula) {
        add_field(j);
      } else if (!source_range_.has_header) {
        table_.unselected_columns.push_back(names_[j]);
      }
    }
    table_.feature_field_count = table_.fields.size();
    if (!spec.columns && table_.fields.empty()) {
      fail(
          "{}: there is no column besides the target {}; check the separator (@separator), or add "
          "a feature",
          source_range_.name, quote(names_[target.value_or(0)]));
    }
    if (target) table_.target = add_field(*target);
    if (weight) table_.weight = find_or_add_field(*weight);
    if (offset) table_.offset = add_field(*offset);
    if (exposure) table_.exposure = add_field(*exposure);
    if (table_.formula) renumber_formula_columns(*table_.formula);
    if (split_column)
      (options.group ? table_.group : table_.split_by) = find_or_add_field(*split_column);
    apply_column_options(options, spec);
    if (table_.target && spec.has_na_class) table_.fields[*table_.target].is_category = true;
    check_missing_columns(options, spec);
  }

  /// Matches the columns of a later source to the existing fields.
  void assign_later_source(const Options& options, const ReadSpec& spec) {
    for (const Field& field : table_.fields) {
      const std::string purpose = spec.columns ? "the model" : "the rows of the first file";
      source_range_.column_indices.push_back(
          claim_column(find_column(field.name, purpose), field.name));
    }
    for (const std::string& name : options.ignore) {
      if (const auto column = finder_.find(name)) has_role_[*column] = true;
    }
    for (std::size_t j = 0; j < names_.size() && !spec.columns && options.features.empty(); ++j) {
      if (has_role_[j] || options.formula) continue;
      fail("{}: its column {} is not in the first file; add it there, or remove it here",
           source_range_.name, quote(names_[j]));
    }
  }

 private:
  /// Returns the column of `options.group` or `options.split_by`. It may also be a selected feature
  /// or be ignored, but must not be one of `other_columns`.
  std::optional<std::size_t> claim_split_column(
      const Options& options, std::initializer_list<std::optional<std::size_t>> other_columns) {
    if (!options.group && !options.split_by) return std::nullopt;
    const Diagnostic option =
        options.group ? make_diagnostic("@group") : make_diagnostic("@split_by");
    const std::size_t column =
        find_column(options.group ? *options.group : options.split_by.value(), option);
    if (std::ranges::contains(other_columns, column)) {
      fail("{}: the column {} for {} is also the target, weight, offset or exposure; name another",
           source_range_.name, quote(names_[column]), option);
    }
    if (!has_role_[column] && !source_range_.has_header)
      table_.unselected_columns.push_back(names_[column]);
    has_role_[column] = true;
    return column;
  }

  /// Sets the table's formula, with column indices, and `target`. For a fit, adds the feature
  /// fields. `shared_columns` may be among them although they have a role.
  void read_formula(std::string_view text, const ReadSpec& spec,
                    std::initializer_list<std::optional<std::size_t>> shared_columns,
                    std::optional<std::size_t>& target) {
    const formula::Syntax syntax = formula::parse_syntax(text);
    formula::ColumnScope scope{names_, [&](const std::string& name, const Diagnostic& location) {
                                 return find_column(name, location);
                               }};
    formula::Formula& formula = table_.formula.emplace();
    if (spec.columns) {
      // A response that is not computed is `Options::target`, which the caller may override.
      if (formula::find_computed_response(syntax))
        formula.response = formula::read_response(syntax, scope.resolve_column);
    } else {
      if (!syntax.response && !target) target = claim_column(find_last_unassigned_column());
      for (std::size_t j = 0; j < names_.size(); ++j) {
        if (!has_role_[j]) scope.candidates.push_back(j);
      }
      formula = formula::expand_formula(syntax, std::move(scope));
      for (const std::size_t column : list_feature_columns(formula))
        add_field(std::ranges::contains(shared_columns, column) ? column : claim_column(column));
    }
    if (!formula.response) return;
    const std::vector<std::size_t> columns = formula::list_columns(formula.response->argument);
    if (target && !std::ranges::contains(columns, *target))
      fail("@target({}) is not the response of the formula, {}; drop it", quote(names_[*target]),
           formula.response->name);
    const auto unassigned =
        std::ranges::find(columns, false, [&](std::size_t j) -> bool { return has_role_[j]; });
    if (!target) target = claim_column(unassigned == columns.end() ? columns.front() : *unassigned);
    for (const std::size_t column : columns) has_role_[column] = true;
  }

  void renumber_formula_columns(formula::Formula& formula) {
    const auto get_field = [&](std::size_t column) { return find_or_add_field(column); };
    for (formula::Variable& variable : formula.variables)
      formula::renumber_columns(variable.argument, get_field);
    formula::renumber_columns(formula.offset, get_field);
    if (formula.response) formula::renumber_columns(formula.response->argument, get_field);
  }

  /// Applies `--categorical`, `--numeric`, the types that a formula requires, and `--keep`.
  void apply_column_options(const Options& options, const ReadSpec& spec) {
    for (const std::size_t column :
         find_columns(options.categorical, make_diagnostic("@categorical"))) {
      if (!field_by_column_[column] || field_by_column_[column] > table_.target)
        reject_conflicting_roles(column);
      table_.fields[field_by_column_[column].value_or(0)].is_category = true;
    }
    for (const std::size_t column : find_columns(options.numeric, make_diagnostic("@numeric"))) {
      if (!field_by_column_[column]) reject_conflicting_roles(column);
      Field& field = table_.fields[field_by_column_[column].value_or(0)];
      if (field.is_category)
        fail("{}: the column {} is named by both @categorical and @numeric; drop one",
             source_range_.name, quote(field.name));
      field.is_numeric = true;
    }
    if (table_.formula && !spec.columns) apply_formula_types(table_);
    for (Field& field : table_.fields) field.keeps_text = field.is_category;
    for (const std::size_t column : find_columns(options.keep, make_diagnostic("@keep"))) {
      table_.kept_fields.push_back(find_or_add_field(column));
      table_.fields[table_.kept_fields.back()].keeps_text = true;
    }
  }

  /// Throws `Error` if `--missing` names an unknown column. The model's stored entries are not
  /// checked: they may name its target, which a new file need not have.
  void check_missing_columns(const Options& options, const ReadSpec& spec) {
    if (options.missing.empty() || (spec.columns && spec.fit_options == nullptr)) return;
    std::vector<std::string> entries = options.missing;
    if (spec.fit_options != nullptr) {
      for (const std::string& entry : spec.fit_options->missing) std::erase(entries, entry);
    }
    for (const std::string& name : ColumnMissingValues(entries, names_).unknown_columns)
      find_column(name, make_diagnostic(
                            "@missing COLUMN=VALUE (write *=VALUE for a value that contains =)"));
  }

  /// Throws `Error` that names `purpose` if there is no column `name`.
  std::size_t find_column(const std::string& name, const Diagnostic& purpose) {
    if (const auto found = finder_.find(name)) return *found;
    fail("{}: there is no column {} for {}; {}. The columns are {}", source_range_.name,
         quote(name), purpose,
         source_range_.has_header ? "check the spelling"
                                  : "the file has no header, so its columns are numbered",
         quote_list(names_));
  }

  /// Returns the column indices of `names` in the given order, without duplicates.
  std::vector<std::size_t> find_columns(std::span<const std::string> names,
                                        const Diagnostic& purpose) {
    std::vector<std::size_t> columns;
    std::vector<bool> is_listed(names_.size());
    for (const std::string& name : names) {
      const std::size_t column = find_column(name, purpose);
      if (!is_listed[column]) columns.push_back(column);
      is_listed[column] = true;
    }
    return columns;
  }

  [[nodiscard]] std::size_t find_last_unassigned_column() const {
    for (std::size_t j = names_.size(); j-- > 0;) {
      // A note to the right of the table produces an unnamed last column.
      if (!has_role_[j] && names_[j] != make_default_column_name(j)) return j;
    }
    fail("{}: no column is left for the target; add one, or name it with @target",
         source_range_.name);
  }

  [[noreturn]] void reject_conflicting_roles(std::size_t column) const {
    fail(
        "{}: the column {} has two roles among feature, @target, @weight, @offset, @exposure, "
        "@group, @split_by and @ignore; give it one",
        source_range_.name, quote(names_[column]));
  }

  /// Marks `column` as assigned and returns it. Throws `Error` if it already has a role.
  std::size_t claim_column(std::size_t column, std::string_view requested_name = {}) {
    if (has_role_[column] && !requested_name.empty()) {
      fail("{}: the column {} matches both {} and another required name; add the missing column",
           source_range_.name, quote(names_[column]), quote(requested_name));
    }
    if (has_role_[column]) reject_conflicting_roles(column);
    has_role_[column] = true;
    return column;
  }

  std::size_t add_field(std::size_t column) {
    field_by_column_[column] = table_.fields.size();
    table_.fields.push_back({names_[column]});
    source_range_.column_indices.push_back(column);
    return table_.fields.size() - 1;
  }

  std::size_t find_or_add_field(std::size_t column) {
    return field_by_column_[column] ? field_by_column_[column].value_or(0) : add_field(column);
  }

  std::span<const std::string> names_;
  Table& table_;
  SourceRange& source_range_;
  ColumnFinder finder_;
  std::vector<std::optional<std::size_t>> field_by_column_;
  std::vector<bool> has_role_;
};

/// Throws `Error` if a file without a header has fewer columns than in training, and the absent
/// column, such as the target, could have shifted the feature columns.
void check_column_numbering(std::size_t column_count, const ReadSpec& spec,
                            const std::string& file_name) {
  if (spec.fit_options == nullptr || !spec.columns) return;
  const auto parse_column_number = [](const std::string& name) {
    return parse_plain_number(name).value_or(0);
  };
  double last_feature = 0;
  for (const Column& column : *spec.columns)
    last_feature = std::max(last_feature, parse_column_number(column.name));
  for (const auto& name : {spec.fit_options->offset, spec.fit_options->exposure})
    last_feature = std::max(last_feature, parse_column_number(name.value_or("")));
  std::vector<std::string> non_feature_names = spec.fit_options->ignore;
  non_feature_names.push_back(spec.fit_options->target.value_or(""));
  non_feature_names.push_back(spec.fit_options->weight.value_or(""));
  double fitted_column_count = last_feature;
  bool can_shift = false;
  for (const std::string& name : non_feature_names) {
    fitted_column_count = std::max(fitted_column_count, parse_column_number(name));
    can_shift |= parse_column_number(name) > 0 && parse_column_number(name) < last_feature;
  }
  if (!can_shift || static_cast<double>(column_count) >= fitted_column_count) return;
  fail(
      "{}: it has {} and no header, but the model was fitted on {}; keep every column at its "
      "index, even if blank, or number them in a first line and add @header(true)",
      file_name, format_count(column_count, "column"), fitted_column_count);
}

}  // namespace

std::string normalize_column_name(std::string_view name) {
  std::string key = normalize_text(name);
  std::erase_if(key, [](char character) { return character == ' ' || character == '_'; });
  return key;
}

ColumnFinder::ColumnFinder(std::span<const std::string> names) : names_(names) {
  for (std::size_t j = 0; j < names.size(); ++j) {
    if (by_name_.add_name(names[j])) column_indices_.push_back(j);
  }
}

std::optional<std::size_t> ColumnFinder::find(std::string_view name) {
  if (const auto found = by_name_.find_name(name)) return column_indices_[*found];
  for (const std::size_t j : std::span(column_indices_).subspan(by_normalized_name_.size()))
    by_normalized_name_.emplace(normalize_column_name(names_[j]), j);
  const auto [first, last] = by_normalized_name_.equal_range(normalize_column_name(name));
  return first != last && std::next(first) == last ? std::optional(first->second) : std::nullopt;
}

void assign_roles(std::span<const std::string> names, const Options& options, const ReadSpec& spec,
                  Table& table) {
  if (!table.source_ranges.back().has_header)
    check_column_numbering(names.size(), spec, table.source_ranges.back().name);
  RoleAssigner assigner(names, table);
  table.fields.empty() ? assigner.assign_first_source(options, spec)
                       : assigner.assign_later_source(options, spec);
}

}  // namespace gradfit::table
