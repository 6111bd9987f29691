#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "gradfit/model.hpp"

namespace gradfit::exporting {

/// The boundaries between the bins of a factor, or between the pieces of its basis.
struct Intervals {
  std::span<const double> boundaries;
  bool is_right_closed = false;  ///< Whether a boundary belongs to the interval below it.
};

inline Intervals get_intervals(const Factor& factor) {
  if (factor.kind == FactorKind::bins) return {factor.breaks, factor.is_right_closed};
  return {factor.basis.knots, false};
}

/// An entry of a table, multiplied by `numbers` and `functions`. Each of `axes` gives an index into
/// the table: a level as in `ExportColumn::effects`, a bin, or a piece of a basis. Only the last
/// axis may be a basis. An entry is then a polynomial in (x − origin) / scale, as in `BasisPiece`.
struct ProductTerm {
  std::string name;
  std::vector<std::size_t> axes = {};       ///< Indices into `DesignInfo::factors`.
  std::vector<std::size_t> shape = {};      ///< The size of each of `axes`.
  std::vector<std::size_t> numbers = {};    ///< Indices into `DesignInfo::factors`.
  std::vector<std::size_t> functions = {};  ///< Indices into `ProductTerms::basis_functions`.
  std::size_t power_count = 1;              ///< Above 1 exactly if the last axis is a basis.
  std::size_t output_count = 1;             ///< The number of equations, or 1 for a basis function.
  std::vector<double> coefficients = {};    ///< Row-major, by entry, power and output.

  [[nodiscard]] std::size_t get_entry_size() const { return power_count * output_count; }
  [[nodiscard]] std::size_t count_entries() const { return coefficients.size() / get_entry_size(); }
  [[nodiscard]] std::span<const double> get_entry(std::size_t index) const {
    return std::span(coefficients).subspan(index * get_entry_size(), get_entry_size());
  }
};

/// The terms of a model that are not the main effect or the missing indicator of a column.
class ProductTerms {
 public:
  /// Appends `term` of `design` to `terms`. Its largest basis is combined with the coefficients of
  /// `equations`. Each function of another basis gets a separate element, so the size stays
  /// proportional to the number of features.
  void add_term(const DesignInfo& design, const Term& term, std::span<const Column> columns,
                std::span<const Equation> equations);

  /// Returns the ascending indices of the factors that `term` reads, also through its `functions`.
  [[nodiscard]] std::vector<std::size_t> list_factors(const ProductTerm& term) const;

  std::vector<ProductTerm> terms;
  std::vector<ProductTerm> basis_functions;  ///< Each has one axis and no multipliers.

 private:
  /// Returns the index in `basis_functions` of the first function of a factor, and adds its
  /// functions on the first call.
  std::size_t add_basis_functions(const Factor& factor, std::size_t factor_index);

  std::map<std::size_t, std::size_t> first_functions_;  ///< By factor index.
};

}  // namespace gradfit::exporting
