#pragma once

#include "core/text.hpp"
#include "gradfit/options.hpp"

namespace gradfit {

/// Throws `Error` if a value is out of range, or if the other options would make one ineffective.
void check_options(const Options& options);
/// Throws `Error` unless `options.decimal` is unset, "." or ",".
void check_decimal(const Options& options);

/// Returns "the target", followed by its quoted name if one is set, for use in messages.
inline std::string describe_target(const Options& options) {
  return options.target ? "the target " + quote(*options.target) : "the target";
}

/// Returns `options.loss`, or the squared loss if it is unset, as in a manually constructed model.
inline Loss get_loss(const Options& options) { return options.loss.value_or(Loss::squared); }

/// Whether the solver is batch or stochastic gradient descent.
inline bool is_first_order(const Options& options) {
  return options.solver.value_or(Solver::automatic) != Solver::automatic;
}

/// Whether each step uses a subset of the rows.
inline bool is_stochastic(const Options& options) {
  return options.solver == Solver::sgd || options.batch_size.has_value();
}

inline bool uses_cross_validation(const Options& options) {
  return options.l1 == cross_validated || options.l2 == cross_validated ||
         !options.plan.paths.empty();
}

inline bool should_drop_incomplete_rows(const Options& options) {
  return options.missing_rows ? options.missing_rows == MissingRows::drop : options.stats == true;
}

/// Whether any coefficient has a lower or upper bound.
inline bool has_bounds(const Options& options) {
  return options.positive == true || !options.lower.empty() || !options.upper.empty();
}

}  // namespace gradfit
