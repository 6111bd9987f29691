#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formula/syntax.hpp"
#include "gradfit/design.hpp"

namespace gradfit::formula {

/// A function of a formula that is not arithmetic: it learns from the training rows, or gives its
/// argument a role.
enum class Transform {
  none,
  offset,
  category,
  cut,
  polynomial,
  b_spline,
  natural_spline,  ///< R's `ns`, with knots at quantiles of the rows.
  cubic_spline,    ///< patsy's `cr`, with knots at quantiles of the distinct values.
  smooth,
  center,
  standardize,  ///< By the population's standard deviation, as in patsy.
  scale,        ///< By the sample's standard deviation, as in R.
};

/// Monomial coefficients lose about half a digit per degree.
constexpr std::size_t max_degree = 12;
/// Of functions, knots or bins. The table of a natural spline is quadratic in it.
constexpr std::size_t max_basis_size = 200;

/// The arguments of a `Transform` after its first.
struct TransformOptions {
  std::optional<std::size_t> size = {};  ///< `df`, `k`, or the number of bins.
  std::optional<std::size_t> degree = {};
  std::optional<std::vector<double>> knots = {};  ///< Or the breaks. In ascending order.
  std::optional<double> lower_bound = {};
  std::optional<double> upper_bound = {};
  std::optional<std::string> reference = {};
  bool includes_intercept = false;
  bool is_raw = false;
  bool is_centered = false;
  bool is_right_closed = true;

  bool operator==(const TransformOptions&) const = default;
};

/// The quoted text that a column is compared with. Its value depends on the column's type.
struct TextComparison {
  /// In the expression. The column precedes it, and the comparison follows it.
  std::size_t constant_index = 0;
  std::string text;

  bool operator==(const TextComparison&) const = default;
};

/// A factor of a term as it was written, before it has learned from the data.
struct Variable {
  std::string name;
  Transform transform = Transform::none;
  Expression argument = {};
  std::vector<TextComparison> comparisons = {};
  TransformOptions options = {};
  /// Whether only `.` includes it, so that it is dropped or left linear if its column requires.
  bool is_implicit = false;
};

/// Returns the index of the column that a name refers to, or throws `Error` with its location.
using ColumnResolver =
    std::function<std::size_t(const std::string& name, const Diagnostic& location)>;

/// Returns the variable that `node` denotes, named by its source text. Arguments that are a `.` or
/// are called `by` are left to the caller, and the former gives an empty `argument`.
Variable read_variable(const Syntax& syntax, const Node& node,
                       const ColumnResolver& resolve_column);

}  // namespace gradfit::formula
