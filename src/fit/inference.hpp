#pragma once

#include "data/data_source.hpp"
#include "gradfit/model.hpp"
#include "solver/solve.hpp"

namespace gradfit::model {

/// Sets `model.statistics`, or the reason why they are omitted, for a model at the optimum of
/// `problem`. Under softmax, this also makes the first class the reference class.
void add_statistics(Model& model, const solver::Problem& problem);

/// Like `add_statistics`, for a fit of `problem` that stopped at `separation`. Terms without a
/// finite estimate are marked as infinite, and the others are estimated from the non-separated
/// rows. If such estimates exist, the status becomes `converged`; otherwise `model` is unchanged.
/// Without `stats`, only absorbed terms may be infinite, and only their row count is stored.
/// `problem.train` holds the rows of `selection`.
/// Returns the features' means over the non-separated rows, or nothing if it fitted no such rows.
std::vector<double> add_limit_statistics(Model& model, const solver::Problem& problem,
                                         const solver::SeparatedRows& separation, DataSource& rows,
                                         Selection selection);

}  // namespace gradfit::model
