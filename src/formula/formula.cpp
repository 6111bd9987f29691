#include "formula/formula.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "formula/expression.hpp"

namespace gradfit::formula {
namespace {

using VariableIndices = std::vector<std::size_t>;

VariableIndices make_key(VariableIndices term) {
  std::ranges::sort(term);
  return term;
}

/// Distinct terms in order of appearance. `a:b` and `b:a` are the same term.
struct TermSet {
  void insert(const VariableIndices& term) {
    if (keys.insert(make_key(term)).second) terms.push_back(term);
  }

  std::vector<VariableIndices> terms;
  std::set<VariableIndices> keys;
  std::optional<bool> has_intercept;
};

/// The algebra of terms.
class Expander {
 public:
  Expander(const Syntax& syntax, ColumnScope scope)
      : syntax_(syntax), scope_(std::move(scope)), indices_by_column_(scope_.names.size()) {}

  Formula expand_all() && {
    Formula formula{read_response(syntax_, scope_.resolve_column), {}, {}, {}, {}};
    if (formula.response) exclude_from_dot(formula.response->argument);
    const bool has_absorbed = syntax_.terms.is_chain_of("|");
    const Node& main_part = has_absorbed ? syntax_.terms.children[0] : syntax_.terms;
    TermSet absorbed;
    if (has_absorbed) {
      if (syntax_.terms.children.size() > 2)
        syntax_.reject(syntax_.terms.children[2].prefix_span,
                       "only one | is allowed; join fixed effects with +");
      absorbed = expand_absorbed(syntax_.terms.children[1]);
    }
    collect_offsets(main_part, formula.offset);
    exclude_from_dot(formula.offset);

    TermSet main_terms = expand_node(main_part);
    formula.has_intercept = main_terms.has_intercept;
    drop_superseded_terms(main_terms);
    std::ranges::stable_sort(main_terms.terms, {}, &VariableIndices::size);
    std::map<std::size_t, std::size_t> new_indices;
    for (const TermSet* part : {&main_terms, &absorbed}) {
      for (VariableIndices term : part->terms) {
        for (std::size_t& index : term) {
          const auto [entry, is_new] = new_indices.try_emplace(index, new_indices.size());
          if (is_new) formula.variables.push_back(variables_[index]);
          index = entry->second;
        }
        formula.terms.push_back({std::move(term), part == &absorbed});
      }
    }
    if (formula.terms.size() > max_term_count) reject_term_count(syntax_.terms);
    if (formula.terms.empty()) syntax_.reject(syntax_.terms.span, "no term has a column; add one");
    return formula;
  }

 private:
  static bool is_offset(const Node& node) {
    return node.kind == Node::Kind::call && node.text == "offset";
  }
  static bool is_sum(const Node& node) { return node.is_chain_of("+") || node.is_chain_of("-"); }

  void exclude_from_dot(const Expression& expression) {
    for (const std::size_t column : list_columns(expression)) std::erase(scope_.candidates, column);
  }

  /// Adds the `offset()` calls that the sum `node` adds to `offset`.
  void collect_offsets(const Node& node, Expression& offset) {
    if (is_offset(node)) {
      const bool is_first = offset.empty();
      offset.append_range(read_variable(syntax_, node, scope_.resolve_column).argument);
      if (!is_first) offset.push_back({Opcode::add});
      if (offset.size() > max_instruction_count)
        syntax_.reject(node.span, "the offsets exceed the limit of {} operations; simplify them",
                       max_instruction_count);
      collected_offsets_.insert(&node);
    }
    if (!is_sum(node)) return;
    for (const Node& operand : node.children) {
      if (operand.prefix != "-") collect_offsets(operand, offset);
    }
  }

  /// Returns the index of the variable that equals `variable`, and adds it if there is none.
  std::size_t intern_variable(Variable variable) {
    VariableIndices& indices = indices_by_column_[list_columns(variable.argument).front()];
    for (const std::size_t index : indices) {
      Variable& other = variables_[index];
      if (other.transform != variable.transform || other.argument != variable.argument ||
          other.comparisons != variable.comparisons || other.options != variable.options)
        continue;
      other.is_implicit &= variable.is_implicit;
      return index;
    }
    variables_.push_back(std::move(variable));
    return indices.emplace_back(variables_.size() - 1);
  }

  [[noreturn]] void reject_term_count(const Node& node) const {
    syntax_.reject(
        node.span,
        "it expands to more than the limit of {} terms; use fewer interactions or columns",
        max_term_count);
  }

  void add_term(const Node& node, const VariableIndices& term, TermSet& terms) {
    // Repeated and removed terms take time too.
    constexpr std::size_t max_step_count = 50 * max_term_count;
    terms.insert(term);
    if (terms.terms.size() > max_term_count || ++step_count_ > max_step_count)
      reject_term_count(node);
    if (term.size() > max_factor_count)
      syntax_.reject(node.span, "an interaction has more than the limit of {} factors; use fewer",
                     max_factor_count);
  }

  TermSet unite_terms(const Node& node, TermSet left, const TermSet& right) {
    for (const VariableIndices& term : right.terms) add_term(node, term, left);
    return left;
  }

  TermSet interact_terms(const Node& node, const TermSet& left, const TermSet& right) {
    if (left.has_intercept || right.has_intercept)
      syntax_.reject(node.span,
                     "0 and 1 can only be added or subtracted; for arithmetic, write I(...)");
    TermSet products;
    for (const VariableIndices& first : left.terms) {
      for (const VariableIndices& second : right.terms) {
        VariableIndices term = first;
        for (const std::size_t index : second) {
          if (!std::ranges::contains(term, index)) term.push_back(index);
        }
        add_term(node, term, products);
      }
    }
    return products;
  }

  void subtract_terms(TermSet& left, const TermSet& right) {
    std::set<std::size_t> columns;
    for (const VariableIndices& term : right.terms) {
      const Variable& variable = variables_[term[0]];
      const std::optional<std::size_t> column = get_sole_column(variable.argument);
      if (term.size() == 1 && variable.transform == Transform::none && column)
        columns.insert(*column);
    }
    step_count_ += left.terms.size() / 10;  // A lookup is several times cheaper than an insertion.
    std::erase_if(left.terms, [&](const VariableIndices& term) {
      // Subtracting a column also removes its term of s(.).
      const Variable& first = variables_[term[0]];
      const bool is_removed =
          right.keys.contains(make_key(term)) ||
          (term.size() == 1 && first.is_implicit && columns.contains(first.argument[0].column));
      if (is_removed) left.keys.erase(make_key(term));
      return is_removed;
    });
    if (right.has_intercept) left.has_intercept = !*right.has_intercept;
  }

  TermSet raise_terms(const Node& node, const TermSet& base) {
    const Node& exponent = node.children[1];
    if (exponent.kind != Node::Kind::number || exponent.number < 1 ||
        exponent.number != std::floor(exponent.number))
      syntax_.reject(
          exponent.span,
          "expected the order of interactions, as in (a + b + c)^2; for arithmetic, write I(...)");
    // R would silently fit x alone.
    if (base.terms.size() == 1 && exponent.number > 1 && node.children[0].kind != Node::Kind::dot)
      syntax_.reject(node.span, "a term does not interact with itself; for a power, write I({})",
                     make_printable(syntax_.get_source(node.span)));
    TermSet result = base;
    for (std::size_t order = 1;
         static_cast<double>(order) < exponent.number && order < base.terms.size(); ++order)
      result = unite_terms(node, result, interact_terms(node, result, base));
    return result;
  }

  TermSet expand_chain(const Node& node) {
    TermSet left = expand_node(node.children[0]);
    if (node.is_chain_of("^")) return raise_terms(node, left);
    for (const Node& operand : node.children | std::views::drop(1)) {
      const std::string_view symbol = operand.prefix;
      if (symbol.size() > 1 || !std::string_view("+-*/:").contains(symbol))
        syntax_.reject(operand.prefix_span,
                       "this operator does not join terms; put the expression in I(...)");
      const TermSet right = expand_node(operand);
      if (symbol == "+") {
        if (right.has_intercept) left.has_intercept = right.has_intercept;
        left = unite_terms(node, std::move(left), right);
      } else if (symbol == "-") {
        subtract_terms(left, right);
      } else if (symbol == ":") {
        left = interact_terms(node, left, right);
      } else if (symbol == "*") {
        left = unite_terms(node, unite_terms(node, left, right), interact_terms(node, left, right));
      } else {
        TermSet outer{{{}}, {}, left.has_intercept};  // The product of all variables on the left.
        for (const VariableIndices& term : left.terms)
          outer = interact_terms(node, outer, {{term}, {}, {}});
        left = unite_terms(node, left, interact_terms(node, outer, right));
      }
    }
    return left;
  }

  /// Returns one term of `variable` for each column that `.` stands for.
  TermSet expand_dot(const Node& node, Variable variable) {
    TermSet terms;
    variable.is_implicit = true;
    for (const std::size_t column : scope_.candidates) {
      variable.name = variable.transform == Transform::none ? scope_.names[column]
                                                            : "s(" + scope_.names[column] + ')';
      variable.argument = make_column_expression(column);
      add_term(node, {intern_variable(variable)}, terms);
    }
    return terms;
  }

  TermSet expand_variable(const Node& node) {
    if (collected_offsets_.contains(&node)) return {};
    if (is_offset(node))
      syntax_.reject(node.span, "an offset can only be added to the other terms");
    Variable variable = read_variable(syntax_, node, scope_.resolve_column);
    if (node.kind == Node::Kind::name || node.kind == Node::Kind::quoted_name)
      variable.name = scope_.names[variable.argument[0].column];
    const auto by = std::ranges::find(node.children, "by", &Node::prefix);
    if (by != node.children.end())
      variable.name = "s(" + make_printable(syntax_.get_source(node.children[0].span)) + ')';
    TermSet terms;
    if (variable.argument.empty()) {
      terms = expand_dot(node, std::move(variable));
    } else {
      add_term(node, {intern_variable(std::move(variable))}, terms);
    }
    return by == node.children.end() ? terms : interact_terms(node, expand_node(*by), terms);
  }

  TermSet expand_node(const Node& node) {
    if (node.kind == Node::Kind::chain) return expand_chain(node);
    if (node.kind == Node::Kind::dot) return expand_dot(node, {});
    if (node.kind == Node::Kind::number) {
      if (node.number != 0 && node.number != 1)
        syntax_.reject(
            node.span,
            "only 0 and 1 can be terms; put arithmetic in I(...), or a column name in `backticks`");
      return {{}, {}, node.number == 1};
    }
    if (node.kind != Node::Kind::unary || node.text == "!") return expand_variable(node);
    TermSet operand = expand_node(node.children[0]);
    if (node.text == "+") return operand;
    if (!operand.terms.empty() || !operand.has_intercept)
      syntax_.reject(node.span,
                     "there is nothing to subtract this term from; to negate it, write I(...)");
    return {{}, {}, !*operand.has_intercept};
  }

  /// Expands a sum of fixed effects. As in fixest, `a^b` has a level for each combination.
  TermSet expand_absorbed(const Node& node) {
    const bool is_product = node.is_chain_of("^") || node.is_chain_of(":");
    TermSet terms;
    if (is_product || node.is_chain_of("+")) {
      terms = expand_absorbed(node.children[0]);
      for (const Node& operand : node.children | std::views::drop(1)) {
        if (operand.prefix == "-")
          syntax_.reject(operand.prefix_span, "a fixed effect cannot be subtracted; drop it");
        const TermSet right = expand_absorbed(operand);
        terms = is_product ? interact_terms(node, terms, right)
                           : unite_terms(node, std::move(terms), right);
      }
      return terms;
    }
    if (node.kind == Node::Kind::chain)
      syntax_.reject(node.span, "expected fixed effects, as in | firm + region^year");
    Variable variable = read_variable(syntax_, node, scope_.resolve_column);
    if (variable.transform == Transform::none) variable.transform = Transform::category;
    if (variable.transform != Transform::category && variable.transform != Transform::cut)
      syntax_.reject(node.span, "a fixed effect must have levels; move this term before the |");
    exclude_from_dot(variable.argument);
    add_term(node, {intern_variable(std::move(variable))}, terms);
    return terms;
  }

  /// Removes the term that a `.` gave a column, if the formula names a richer one for it.
  void drop_superseded_terms(TermSet& terms) const {
    std::set<std::size_t> columns;
    for (const VariableIndices& term : terms.terms) {
      const Variable& variable = variables_[term[0]];
      const std::optional<std::size_t> column = get_sole_column(variable.argument);
      if (term.size() == 1 && column && !variable.is_implicit &&
          variable.transform != Transform::none && variable.transform != Transform::cut)
        columns.insert(*column);
    }
    std::erase_if(terms.terms, [&](const VariableIndices& term) {
      const Variable& variable = variables_[term[0]];
      return term.size() == 1 && variable.is_implicit &&
             columns.contains(variable.argument[0].column);
    });
  }

  const Syntax& syntax_;
  ColumnScope scope_;
  std::vector<Variable> variables_;
  std::vector<VariableIndices> indices_by_column_;  ///< The variables by their first column.
  std::set<const Node*> collected_offsets_;
  std::size_t step_count_ = 0;
};

}  // namespace

std::optional<Variable> read_response(const Syntax& syntax, const ColumnResolver& resolve_column) {
  if (!syntax.response) return {};
  const Node& node = *syntax.response;
  // R would add the columns, and patsy would fit each.
  if (node.is_chain_of("+"))
    syntax.reject(node.span, "there can be only one response; for a sum, write I(...)");
  Variable response = read_variable(syntax, node, resolve_column);
  const bool is_category =
      response.transform == Transform::category && get_sole_column(response.argument);
  if (response.transform != Transform::none && !is_category)
    syntax.reject(node.span, "the response must be a column or arithmetic, such as log(y)");
  if (!response.comparisons.empty())
    syntax.reject(
        node.span,
        "the response cannot be compared with text; name the column, and the label with @event");
  return response;
}

std::optional<std::string> find_computed_response(const Syntax& syntax) {
  const auto resolve_any_column = [](const std::string& /*name*/, const Diagnostic& /*location*/) {
    return 0UZ;
  };
  const std::optional<Variable> response = read_response(syntax, resolve_any_column);
  if (!response || response->argument.size() == 1) return {};
  return response->name;
}

Formula expand_formula(const Syntax& syntax, ColumnScope scope) {
  return Expander(syntax, std::move(scope)).expand_all();
}

}  // namespace gradfit::formula
