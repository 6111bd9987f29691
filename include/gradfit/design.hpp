#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gradfit {

/// What an `Instruction` computes. Those from `negate` to `ceil` have one operand, and the later
/// ones two. A comparison or logical operation gives 0 or 1, and takes any nonzero operand as true.
enum class Opcode {
  /// The value of a numeric column, with a missing value imputed, or the level index of a category.
  column,
  constant,
  negate,
  logical_not,
  abs,
  sqrt,
  exp,
  log,
  log2,
  log10,
  log1p,
  sin,
  cos,
  floor,
  ceil,
  add,
  subtract,
  multiply,
  divide,
  power,
  minimum,
  maximum,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  logical_and,
  logical_or,
};

/// One step of an `Expression`.
struct Instruction {
  Opcode opcode = Opcode::constant;
  std::size_t column = 0;  ///< For `Opcode::column`, an index into `Model::columns`.
  double constant = 0;     ///< For `Opcode::constant`.

  bool operator==(const Instruction&) const = default;
};

/// A function of a row's columns, in postfix order. A row for which any step is not finite is an
/// error.
using Expression = std::vector<Instruction>;

/// The functions of a `Basis` that may be nonzero on one interval.
struct BasisPiece {
  double origin = 0;
  std::size_t first_function = 0;
  /// `coefficients[p][k]` multiplies ((x − `origin`) / `Basis::scale`)^p in the function with index
  /// `first_function` + k. There is at least one power, and all have the same size.
  std::vector<std::vector<double>> coefficients = {};
};

/// Piecewise polynomial functions of one variable x.
struct Basis {
  std::size_t function_count = 0;
  double scale = 1;
  /// In strictly ascending order. The index of the piece for x is the number of knots that are <=
  /// x.
  std::vector<double> knots = {};
  std::vector<BasisPiece> pieces = {};  ///< One more than `knots`.
};

/// How a `Factor` turns its argument into values.
enum class FactorKind {
  number,             ///< One value: the argument.
  missing_indicator,  ///< One value: whether the numeric column is missing.
  /// One indicator for each level of the column, then one for a missing value if the column had
  /// any. An interaction has one more, for an unseen level.
  category,
  bins,   ///< One indicator for each of `Factor::labels`.
  basis,  ///< One value for each function of `Factor::basis`.
  /// As `basis`. The first function is linear. The sum of the squared coefficients of the others is
  /// proportional to the integral of the squared second derivative, and is penalized.
  smooth,
};

/// A variable of a model, such as `age`, `log(income)` or `bs(age, df=6)`, with the state that it
/// learned from the training rows.
struct Factor {
  std::string name;
  FactorKind kind = FactorKind::number;
  Expression argument = {};  ///< For `missing_indicator` and `category`, only the column.
  /// For `bins`, the strictly ascending boundaries between them. The outer bins are unbounded.
  std::vector<double> breaks = {};
  bool is_right_closed = true;  ///< Whether a value that equals a break is in the lower bin.
  std::vector<std::string> labels = {};  ///< For `bins`, one more than `breaks`.
  Basis basis = {};
  bool sums_to_one = false;  ///< Whether the functions of `basis` do, as indicators do.

  /// Returns whether exactly one of its values is 1 in each row, and the others are 0.
  [[nodiscard]] bool has_levels() const {
    return kind == FactorKind::category || kind == FactorKind::bins;
  }
};

/// The product of one or more factors. It has a feature for each combination of their values, and
/// the value of the last factor varies fastest.
struct Term {
  std::string name;
  std::vector<std::size_t> factors = {};  ///< Indices into `DesignInfo::factors`.
  std::size_t first_feature = 0;          ///< An index into `Model::features`.
  std::size_t feature_count = 0;
  /// Whether it is a fixed effect, which is neither penalized nor listed in the summary.
  bool is_absorbed = false;
};

/// The structure of the design matrix of a model that was fitted on a table. Without a formula,
/// each used column has one term, and a numeric one with missing values has a second that indicates
/// them.
struct DesignInfo {
  std::vector<Factor> factors = {};
  std::vector<Term> terms = {};  ///< Their features are consecutive.
  /// The sum of the formula's `offset()` terms, which is added to the margin, or empty. A missing
  /// value in one of its columns is an error.
  Expression offset = {};
};

}  // namespace gradfit
