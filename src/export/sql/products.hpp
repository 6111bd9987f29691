#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "export/export_model.hpp"
#include "export/sql/features.hpp"
#include "export/sql/query.hpp"

namespace gradfit::exporting::sql {

/// Generates the SQL of `ExportModel::products`. A value that several terms use is defined once.
class ProductWriter {
 public:
  /// `features` grows as the columns are parsed.
  ProductWriter(Query& query, const ExportModel& export_model,
                const std::vector<ColumnFeatures>& features);

  /// Selects the terms whose last column has an index from `first_column` to the end of `features`,
  /// and defines their factors.
  void define_factors(std::size_t first_column);
  /// Appends the selected terms to `terms`.
  void add_terms(MarginTerms& terms);

 private:
  /// The references of a factor, which are empty until they are defined.
  struct FactorValues {
    /// The range of `variable` in which no term overflows or underflows.
    ExponentRange range;
    std::string argument = {};
    std::string variable = {};  ///< A number, or the variable of the polynomials of a basis.
    std::string index = {};
  };

  void restrict_ranges(const ProductTerm& term);
  void define_factor(std::size_t index);
  const std::string& define_index(std::size_t index);
  /// Returns the polynomial with the ascending `coefficients` in the variable of the last axis.
  [[nodiscard]] std::string format_polynomial(const ProductTerm& term,
                                              std::span<const std::string> coefficients) const;
  /// Returns nested CASE expressions over the axes from `axis` on. `entry` is the row-major index
  /// over the earlier axes.
  [[nodiscard]] std::string format_cases(const ProductTerm& term, std::size_t output,
                                         std::size_t axis = 0, std::size_t entry = 0) const;
  /// Joins the table of `term`, and returns an expression for each of its outputs.
  std::vector<std::string> join_entries(const ProductTerm& term);

  Query& query_;
  const Dialect& dialect_;
  const ExportModel& export_model_;
  const std::vector<ColumnFeatures>& features_;
  std::vector<FactorValues> factors_;
  std::vector<std::string> functions_;     ///< References to the basis functions.
  std::vector<std::size_t> last_columns_;  ///< The largest column index of each term.
  std::vector<const ProductTerm*> selected_terms_;
};

}  // namespace gradfit::exporting::sql
