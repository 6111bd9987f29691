#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formula/variable.hpp"

/// Expands the operators of a formula into a list of terms.
namespace gradfit::formula {

/// All pairs of 140 columns.
constexpr std::size_t max_term_count = 10'000;
/// A term with more factors than this has too many combinations of them to enumerate.
constexpr std::size_t max_factor_count = 10;

/// A product of variables.
struct TermSpec {
  std::vector<std::size_t> variables;  ///< Indices into `Formula::variables`, as they were written.
  bool is_absorbed = false;
};

/// A formula whose names are resolved to column indices.
struct Formula {
  std::optional<Variable> response;
  std::vector<Variable> variables;  ///< Each is in at least one term.
  std::vector<TermSpec> terms;      ///< By number of variables, with the absorbed ones last.
  Expression offset;
  std::optional<bool> has_intercept;  ///< Set by a `0` or a `1`.
};

/// The columns of a table, as a formula sees them.
struct ColumnScope {
  std::span<const std::string> names;
  ColumnResolver resolve_column;
  /// Those that `.` stands for, unless they are in the response or an offset, or are absorbed.
  std::vector<std::size_t> candidates = {};
};

/// Returns the response of `syntax`, if it has one.
std::optional<Variable> read_response(const Syntax& syntax, const ColumnResolver& resolve_column);

/// Returns the text of the response of `syntax` if it is more than a column, such as `log(y)`.
std::optional<std::string> find_computed_response(const Syntax& syntax);

/// Throws `Error` at the first invalid term, or if there is no term.
Formula expand_formula(const Syntax& syntax, ColumnScope scope);

}  // namespace gradfit::formula
