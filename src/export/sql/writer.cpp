#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "design/categories.hpp"
#include "export/export_model.hpp"
#include "export/literals.hpp"
#include "export/sql/features.hpp"
#include "export/sql/outputs.hpp"
#include "export/sql/products.hpp"
#include "gradfit/export.hpp"

namespace gradfit {
namespace exporting::sql {
namespace {

/// Quotes each dot-separated part of `name`, which may be qualified with a schema.
std::string quote_table_name(const Dialect& dialect, std::string_view name) {
  if (name.empty() || name.contains('\0')) fail("@table needs a name");
  const std::size_t dot_index = name.find('.');
  if (dot_index == std::string_view::npos) return dialect.quote_identifier(name);
  return dialect.quote_identifier(name.substr(0, dot_index)) + '.' +
         quote_table_name(dialect, name.substr(dot_index + 1));
}

/// Moves the effect of each category's reference level into the intercepts, as the summary does.
void subtract_reference_effects(const Model& model, ExportModel& export_model) {
  // A table of estimates shows the coefficients unchanged.
  if (model.options.intercept == false ||
      (model.statistics && !model.statistics->estimates.empty()))
    return;
  for (const auto& [factor, level] :
       std::views::zip(export_model.design.factors, design::find_reference_levels(model))) {
    if (factor.kind != FactorKind::category) continue;
    auto& column_effects = export_model.columns[factor.argument[0].column].effects;
    for (auto [effects, intercept] : std::views::zip(column_effects, export_model.intercepts)) {
      const double reference_effect = effects[level];
      for (double& effect : effects) effect -= reference_effect;
      intercept += reference_effect;
    }
  }
}

/// Generates the SQL query that predicts with a model.
class Writer {
 public:
  Writer(const Model& model, const Dialect& dialect, const std::string& table,
         const std::vector<std::string>& keep)
      : model_(model),
        export_model_(model),
        dialect_(dialect),
        table_(quote_table_name(dialect, table)),
        keep_(keep) {
    for (const std::string& name : keep) {
      if (name.contains('\0')) fail("@keep needs a name without NUL characters");
    }
    std::vector<std::string> names;
    names.reserve(export_model_.columns.size());
    for (const ExportColumn& export_column : export_model_.columns)
      names.push_back(export_column.column.name);
    dialect.check_distinct_names(names, dialect.ignores_name_case);
    subtract_reference_effects(model, export_model_);
  }

  [[nodiscard]] std::string write_query() const {
    const std::size_t column_count = export_model_.columns.size();
    const Query query = build_query(column_count);
    if (query.count_max_columns() <= dialect_.max_column_count) return format_query(query);
    // A column needs several values while it is parsed, so smaller batches need fewer at once.
    if (std::max(column_count, model_.labels.size()) <= dialect_.max_column_count) {
      for (std::size_t batch_size = column_count; batch_size > 1;) {
        batch_size = (batch_size + 1) / 2;
        const Query batched_query = build_query(batch_size);
        if (batched_query.count_max_columns() <= dialect_.max_column_count)
          return format_query(batched_query);
      }
    }
    // DuckDB, which has no limit, can still run the query for two databases.
    if (&dialect_ == &get_dialect(std::nullopt)) return format_query(query);
    fail(
        "a query for {} input and {} output columns exceeds {}'s limit of {} columns; use "
        "the dialect duckdb or spark, or fit a smaller model",
        column_count, keep_.size() + 1 + model_.labels.size(), dialect_.title,
        dialect_.max_column_count);
  }

 private:
  /// Builds a query that adds the terms of `batch_size` columns at a time to the margins.
  [[nodiscard]] Query build_query(std::size_t batch_size) const {
    Query query(dialect_, table_);
    std::vector<std::string> items;
    items.reserve(keep_.size());
    for (const std::string& name : keep_)
      items.push_back(query.read_input(name) + " AS " + dialect_.quote_identifier(name));
    std::vector<std::string> margins;
    margins.reserve(export_model_.intercepts.size());
    for (const double intercept : export_model_.intercepts)
      margins.push_back(dialect_.double_literal(format_double_literal(intercept)) +
                        " /* intercept */");
    const std::span<const ExportColumn> columns = export_model_.columns;
    std::vector<ColumnFeatures> features;
    ProductWriter products(query, export_model_, features);
    do {
      const std::size_t first = features.size();
      const auto batch = columns.subspan(first, std::min(batch_size, columns.size() - first));
      features.append_range(define_features(query, batch));
      query.start_section("transforms");
      products.define_factors(first);
      define_margins(query, batch, std::span(features).subspan(first), products, margins);
    } while (features.size() < columns.size());
    std::string exposure;
    for (const auto& [export_column, column_features] : std::views::zip(columns, features)) {
      if (export_column.is_exposure) exposure = column_features.value;
    }
    items.append_range(list_outputs(query, model_.labels, export_model_, margins, exposure));
    query.set_result(std::move(items));
    return query;
  }

  /// Returns references to the features of `columns`, which have their names in the summary.
  static std::vector<ColumnFeatures> define_features(Query& query,
                                                     std::span<const ExportColumn> columns) {
    query.start_section("cells");
    std::vector<ColumnFeatures> features;
    for (const ExportColumn& export_column : columns) {
      features.push_back(export_column.column.is_quantity() ? read_quantity(query, export_column)
                                                            : read_category(query, export_column));
    }
    query.start_section("features");
    for (auto [export_column, column_features] : std::views::zip(columns, features)) {
      const std::string& name = export_column.column.name;
      column_features.value = query.define_value(name, "", column_features.value);
      std::string& indicator = column_features.missing_indicator;
      if (!indicator.empty()) indicator = query.define_value(name, "=(missing)", indicator);
    }
    return features;
  }

  /// Replaces each of `margins` with a reference to its sum with the terms of `columns`, and the
  /// selected terms of `products`.
  void define_margins(Query& query, std::span<const ExportColumn> columns,
                      std::span<ColumnFeatures> features, ProductWriter& products,
                      std::vector<std::string>& margins) const {
    MarginTerms terms;
    for (const std::string& margin : margins) terms.push_back({margin});
    query.start_section("coefficients");
    for (const auto& [export_column, column_features] : std::views::zip(columns, features)) {
      if (export_column.column.is_quantity()) {
        add_quantity_terms(export_column, column_features, terms);
      } else {
        add_category_terms(query, export_column, column_features, terms);
      }
    }
    products.add_terms(terms);
    query.start_section("margins");
    for (std::size_t k = 0; k < margins.size(); ++k) {
      margins[k] = query.define_value(margins.size() == 1 ? "margin" : "margin_" + model_.labels[k],
                                      "", join_terms(terms[k], "+"));
    }
  }

  [[nodiscard]] std::string format_query(const Query& query) const {
    // The full stop follows the formula because Spark continues a comment after a final backslash.
    const std::optional<std::string>& formula = model_.options.formula;
    return fmt::format(
        "-- Generated by gradfit for {}. The result is NULL for a row with a cell that cannot be "
        "parsed.\n"
        "-- gradfit_cells parses the columns, gradfit_features imputes missing values and matches "
        "levels,\n"
        "-- and gradfit_margins applies the coefficients.{}\n{}{}",
        dialect_.title,
        export_model_.is_centered
            ? " Numbers are centred, so the intercept is not that of the summary."
            : "",
        formula ? fmt::format("-- {}.\n", format_formula_comment(*formula)) : "",
        query.format_sql());
  }

  const Model& model_;
  ExportModel export_model_;
  const Dialect& dialect_;
  std::string table_;
  const std::vector<std::string>& keep_;
};

}  // namespace
}  // namespace exporting::sql

std::string to_sql(const Model& model, const std::string& table,
                   const std::vector<std::string>& keep, std::optional<SqlDialect> dialect) {
  return exporting::sql::Writer(model, exporting::sql::get_dialect(dialect), table, keep)
      .write_query();
}

}  // namespace gradfit
