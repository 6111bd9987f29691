#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/feature_product.hpp"
#include "gradfit/model.hpp"

/// The layout of the features of a `DesignInfo`.
namespace gradfit::design {

/// Enough for the combinations of two large categories. Their names then take about 300 MB.
constexpr std::size_t max_interaction_feature_count = 5'000'000;

/// Returns the names of the levels of a factor that `has_levels`, without those for missing and
/// unseen values.
inline std::span<const std::string> get_level_names(const Factor& factor,
                                                    std::span<const Column> columns) {
  return factor.kind == FactorKind::category ? columns[factor.argument[0].column].levels
                                             : factor.labels;
}

/// Returns the number of values of each factor of `term`. Their product is its feature count.
std::vector<std::size_t> get_term_shape(const DesignInfo& design, const Term& term,
                                        std::span<const Column> columns);

/// Calls `visit(feature index, value index of each factor)` for each feature of `term`, in order.
template <class Visit>
void for_each_feature(const Term& term, std::span<const std::size_t> shape, const Visit& visit) {
  std::vector<std::size_t> indices(shape.size());
  for (std::size_t j = term.first_feature; j < term.first_feature + term.feature_count; ++j) {
    visit(j, std::span<const std::size_t>(indices));
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (++indices[axis] < shape[axis]) break;
      indices[axis] = 0;
    }
  }
}

/// Returns the only factor of `term` if it has this `kind`, and otherwise null.
inline const Factor* find_sole_factor(const DesignInfo& design, const Term& term, FactorKind kind) {
  const Factor& factor = design.factors[term.factors[0]];
  return term.factors.size() == 1 && factor.kind == kind ? &factor : nullptr;
}

/// Returns the column index if `term` is a numeric column as it is.
std::optional<std::size_t> find_plain_column(const DesignInfo& design, const Term& term);

/// Whether exactly one feature of `term` is 1 in each row, and the others are 0.
bool is_categorical(const DesignInfo& design, const Term& term);

inline bool has_absorbed_terms(const DesignInfo& design) {
  return std::ranges::any_of(design.terms, &Term::is_absorbed);
}

/// Returns the term that has the feature with this `index`.
inline const Term& find_term(const DesignInfo& design, std::size_t index) {
  return *std::prev(std::ranges::upper_bound(design.terms, index, {}, &Term::first_feature));
}

/// Whether a factor of `term` is a penalized spline.
bool is_smooth(const DesignInfo& design, const Term& term);

/// Returns `term` as a function of one input per element of `design.factors`.
FeatureProduct make_feature_product(const DesignInfo& design, const Term& term,
                                    std::span<const Column> columns);

/// Appends the product of `factors` to `design.terms`, with its name and feature range. Throws
/// `Error` if it has too many features.
void append_term(std::vector<std::size_t> factors, std::span<const Column> columns,
                 DesignInfo& design);
/// Appends a factor and a term that indicate a missing value in the numeric column `column_index`.
void append_missing_indicator(std::size_t column_index, std::span<const Column> columns,
                              DesignInfo& design);

/// Returns the design of a model without a formula.
DesignInfo make_default_design(std::span<const Column> columns);

/// Removes the columns whose flag is set, which no factor may use, and renumbers the others.
void remove_columns(const std::vector<bool>& is_removed, std::vector<Column>& columns,
                    DesignInfo& design);

/// The columns that a model reads, and its design in terms of them.
struct UsedColumns {
  /// A model fitted on arrays gets one numeric column per feature.
  static UsedColumns from_model(const Model& model);

  std::vector<Column> columns;
  DesignInfo design;
};

/// Returns unique feature names, such as `age`, `age=(missing)` and `sex=female:bs(age)[2]`.
std::vector<std::string> make_feature_names(const DesignInfo& design,
                                            std::span<const Column> columns);

}  // namespace gradfit::design
