#pragma once

#include <span>
#include <vector>

#include "core/rows.hpp"
#include "core/thread_pool.hpp"
#include "gradfit/equation.hpp"

namespace gradfit::backend {

std::vector<EquationView> make_equation_views(std::span<const Equation> equations);

/// Writes the margin of each row and equation k to `out[row * equations.size() + k]`. Throws
/// `Error` if a margin is not finite.
void write_margins(const Matrix& x, std::span<const EquationView> equations, std::span<double> out,
                   ThreadPool& thread_pool);

}  // namespace gradfit::backend
