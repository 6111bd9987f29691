#include "solver/inference/separation_limit.hpp"

#include <cmath>
#include <utility>

#include "solver/newton/default_solver.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {
namespace {

/// The direction of `separator` in original units. An intercept within rounding error becomes 0.
Equation convert_to_equation(const SeparationCounts& separator) {
  constexpr double relative_tolerance = 1e-7;  // The error of a verified direction.
  const ColumnScaling& scaling = separator.scaling;
  Equation equation{{}, separator.direction.back() * scaling.scale.back()};
  double magnitude = std::abs(equation.intercept);
  for (std::size_t j = 0; j < scaling.get_feature_count(); ++j) {
    const double coefficient =
        equation.coefficients.emplace_back(separator.direction[j] * scaling.scale[j]);
    equation.intercept -= coefficient * scaling.shift[j];
    magnitude += std::abs(coefficient * scaling.shift[j]);
  }
  if (std::abs(equation.intercept) <= relative_tolerance * magnitude) equation.intercept = 0;
  return equation;
}

}  // namespace

std::vector<InfiniteTerm> list_infinite_terms(const SeparationCounts& separator) {
  const Equation direction = convert_to_equation(separator);
  std::vector<InfiniteTerm> terms;
  if (direction.intercept != 0) terms.push_back({0, {}, direction.intercept > 0});
  for (std::size_t j = 0; j < direction.coefficients.size(); ++j) {
    if (direction.coefficients[j] != 0) terms.push_back({0, j, direction.coefficients[j] > 0});
  }
  return terms;
}

double move_to_limit(const Problem& problem, const SeparationCounts& separator,
                     std::span<const InfiniteTerm> terms, Equation& equation) {
  constexpr int max_doubling_count = 60;  // Covers margins that differ by all digits of a double.
  constexpr double tolerance = 1e-13;     // The relative rounding error of a long sum.
  const Equation direction = convert_to_equation(separator);
  Objective objective = make_default_objective(problem);
  const auto compute_loss = [&](const Equation& candidate) {
    return objective.compute_loss(objective.get_parameterization().to_scaled_units({candidate}));
  };
  double loss = compute_loss(equation);
  for (int count = 0; count < max_doubling_count; ++count) {
    const double length = std::ldexp(1, count);
    Equation next = equation;
    for (const InfiniteTerm& term : terms) {
      if (term.feature) {
        next.coefficients[*term.feature] += length * direction.coefficients[*term.feature];
      } else {
        next.intercept += length * direction.intercept;
      }
    }
    const double next_loss = compute_loss(next);
    if (std::isfinite(loss) && !(next_loss < (1 - tolerance) * loss)) break;
    equation = std::move(next);
    loss = next_loss;
  }
  return loss;
}

}  // namespace gradfit::solver
