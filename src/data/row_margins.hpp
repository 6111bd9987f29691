#pragma once

#include <span>
#include <vector>

#include "core/thread_pool.hpp"
#include "gradfit/data.hpp"
#include "gradfit/equation.hpp"

namespace gradfit {

/// Returns the result of `backend::write_margins`, bit for bit. For few rows and several equations,
/// it avoids the copy of all coefficients that only many rows amortize.
std::vector<double> compute_row_margins(const Matrix& x, std::span<const EquationView> equations,
                                        ThreadPool& thread_pool);

}  // namespace gradfit
