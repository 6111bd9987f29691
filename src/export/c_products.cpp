#include "export/c_products.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "core/embedded.hpp"
#include "export/literals.hpp"

namespace gradfit::exporting {
namespace {

/// The names of the enumerators of `Opcode`, in order.
constexpr auto c_opcode_names = std::to_array<std::string_view>(
    {"column",  "constant",      "negate",  "logical_not", "abs",         "sqrt",
     "exp",     "log",           "log2",    "log10",       "log1p",       "sin",
     "cos",     "floor",         "ceil",    "add",         "subtract",    "multiply",
     "divide",  "power",         "minimum", "maximum",     "less",        "less_equal",
     "greater", "greater_equal", "equal",   "not_equal",   "logical_and", "logical_or"});
static_assert(c_opcode_names.size() == std::to_underlying(Opcode::logical_or) + 1);

constexpr std::string_view product_type_definitions = R"(
typedef struct {
  @_opcode opcode;
  long column;
  double constant;
} @_instruction;

/* A variable of the formula. */
typedef struct {
  char kind; /* The first letter of number, category, intervals or spline. */
  const @_instruction *instructions; /* Its argument, in postfix order. */
  long instruction_count;
  long index_count; /* The number of levels, intervals or pieces. */
  const double *boundaries; /* Those between the intervals, then the origin of each piece. */
  int is_right_closed;
  double scale;
} @_factor;

/* An entry of a table, multiplied by numbers and basis functions. Each axis of the table is a
   factor. If the last is a spline, an entry is a polynomial. */
typedef struct {
  const long *operands; /* The factors of the axes and of the numbers, then the functions. */
  int axis_count;
  int number_count;
  int function_count;
  int power_count;
  const double *coefficients; /* By entry, power and equation. */
} @_product;

)";

/// Generates the C arrays of the factors and the product terms.
class ProductTableWriter {
 public:
  explicit ProductTableWriter(const ExportModel& export_model) : export_model_(export_model) {}

  std::string write_tables() && {
    const ProductTerms& products = export_model_.products;
    std::vector<std::string> items;
    for (const auto* terms : {&products.basis_functions, &products.terms}) {
      for (const ProductTerm& term : *terms) items.push_back(write_product(term));
    }
    return fmt::format(
               "enum {{ @_factor_count = {}, @_function_count = {}, @_product_count = {}, "
               "@_stack_size = {} }};\n",
               factors_.size(), products.basis_functions.size(), items.size(), stack_size_) +
           format_c_array("double @_product_numbers", numbers_) +
           format_c_array("long @_operands", operands_) +
           format_c_array("@_instruction @_instructions", instructions_) +
           format_c_array("@_factor @_factors", factors_) +
           "/* The basis functions, then the terms. */\n" +
           format_c_array("@_product @_products", items);
  }

 private:
  /// Returns a C expression that points to the first of `values`.
  std::string add_numbers(std::span<const double> values) {
    std::string pointer = fmt::format("@_product_numbers + {}", numbers_.size());
    numbers_.append_range(values | std::views::transform(format_double_literal));
    return pointer;
  }

  /// Returns the index in `@_factors` of the factor `index` of the design. `index_count` is the
  /// size of its axis.
  std::size_t add_factor(std::size_t index, std::size_t index_count) {
    const auto [entry, is_new] = factor_indices_.try_emplace(index, factors_.size());
    if (!is_new) return entry->second;
    const Factor& factor = export_model_.design.factors[index];
    const Intervals intervals = get_intervals(factor);
    std::vector boundaries(std::from_range, intervals.boundaries);
    for (const BasisPiece& piece : factor.basis.pieces) boundaries.push_back(piece.origin);
    const char kind = factor.kind == FactorKind::number     ? 'n'
                      : factor.kind == FactorKind::category ? 'c'
                      : factor.kind == FactorKind::bins     ? 'i'
                                                            : 's';
    factors_.push_back(fmt::format("{{'{}', @_instructions + {}, {}, {}, {}, {:d}, {}}}", kind,
                                   instructions_.size(), factor.argument.size(), index_count,
                                   add_numbers(boundaries), intervals.is_right_closed,
                                   format_double_literal(factor.basis.scale)));
    for (const auto [opcode, column, constant] : factor.argument) {
      instructions_.push_back(fmt::format("{{@_op_{}, {}, {}}}",
                                          c_opcode_names.at(std::to_underlying(opcode)), column,
                                          format_double_literal(constant)));
    }
    stack_size_ = std::max(stack_size_, factor.argument.size());
    return entry->second;
  }

  std::string write_product(const ProductTerm& term) {
    const std::size_t first_operand = operands_.size();
    for (const auto [index, size] : std::views::zip(term.axes, term.shape))
      operands_.push_back(std::to_string(add_factor(index, size)));
    for (const std::size_t index : term.numbers)
      operands_.push_back(std::to_string(add_factor(index, 1)));
    for (const std::size_t index : term.functions) operands_.push_back(std::to_string(index));
    return fmt::format("{{@_operands + {}, {}, {}, {}, {}, {}}}", first_operand, term.axes.size(),
                       term.numbers.size(), term.functions.size(), term.power_count,
                       add_numbers(term.coefficients));
  }

  const ExportModel& export_model_;
  std::map<std::size_t, std::size_t> factor_indices_;
  std::size_t stack_size_ = 1;
  // The initializers of the C arrays.
  std::vector<std::string> numbers_;
  std::vector<std::string> operands_;
  std::vector<std::string> instructions_;
  std::vector<std::string> factors_;
};

}  // namespace

std::string format_c_products(const ExportModel& export_model) {
  return fmt::format("\ntypedef enum {{\n  @_op_{}\n}} @_opcode;\n{}{}\n{}",
                     fmt::join(c_opcode_names, ",\n  @_op_"), product_type_definitions,
                     ProductTableWriter(export_model).write_tables(),
                     get_embedded_file("c_products.h.in"));
}

}  // namespace gradfit::exporting
