#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gradfit/equation.hpp"

namespace gradfit::solver {

/// A model in original units: one linear predictor, or under softmax one per class.
using Equations = std::vector<Equation>;

/// Splits `values` into `output_count` equations, each stored as its intercept followed by its
/// coefficients.
inline Equations unflatten_equations(std::span<const double> values, std::size_t output_count) {
  Equations equations;
  const std::size_t length = values.size() / output_count;
  for (std::size_t first = 0; first < values.size(); first += length) {
    const auto coefficients = values.subspan(first + 1, length - 1);
    equations.push_back({{coefficients.begin(), coefficients.end()}, values[first]});
  }
  return equations;
}

/// The inverse of `unflatten_equations`.
inline std::vector<double> flatten_equations(const Equations& equations) {
  std::vector<double> values;
  for (const Equation& equation : equations) {
    values.push_back(equation.intercept);
    values.append_range(equation.coefficients);
  }
  return values;
}

}  // namespace gradfit::solver
