#pragma once

#include <cstdint>
#include <span>

#include "core/interval.hpp"
#include "core/schedule.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"
#include "reduction/dataset.hpp"
#include "reduction/operations/separation_counts.hpp"
#include "solver/equations.hpp"
#include "solver/objective_spec.hpp"

namespace gradfit::solver {

/// Newton's method needs tens of iterations, and SGD rarely improves after this many epochs.
constexpr std::int64_t default_max_iterations = 1000;

constexpr double default_tolerance = 1e-10;

class Folds;
struct KnownHessian;

/// The data, objective and constraints of a fit.
struct Problem {
  Dataset& train;
  Dataset* validation;  ///< Only for early stopping.
  std::span<const ColumnSummary> columns;
  ObjectiveSpec spec;
  std::span<const Interval> bounds = {};  ///< One per coefficient. Empty if unbounded.
  Folds* folds = nullptr;                 ///< For cross-validation.
  /// The effective degrees of freedom, if a penalty makes them fewer than the parameter count.
  std::optional<double> effective_parameter_count = {};

  [[nodiscard]] Problem with_penalty(Penalty penalty) const {
    Problem result = *this;
    result.spec.penalty = penalty;
    return result;
  }
};

/// A separating direction, which proves that a problem without bounds has no finite optimum, and
/// the number of rows whose loss it decreases.
struct SeparatedRows {
  SeparationCounts separator;
  std::size_t row_count = 0;
};

/// The settings that a solver chose or defaulted. The others are empty.
struct ChosenSettings {
  std::optional<double> tolerance = {};
  std::optional<std::int64_t> max_iterations = {};
  std::optional<double> epsilon = {};
  std::optional<Penalty> penalty = {};  ///< By cross-validation, for the mean loss.
  std::optional<RateSchedule> schedule = {};
  std::optional<std::int64_t> plateau_epoch_count = {};
  std::optional<Sampling> sampling = {};
  std::optional<std::int64_t> batch_size = {};
};

/// The result of `solve`.
struct Solution {
  Equations equations;
  /// For separable data, `report.message` contains only the number of separated rows.
  Report report;
  ChosenSettings chosen = {};
  std::optional<Checkpoint> checkpoint = {};
  std::optional<CrossValidation> cross_validation = {};
  std::optional<SeparatedRows> separation = {};
};

inline bool should_record_path(const Options& options) {
  return options.record_path || options.plots;
}

inline std::optional<PathRecorder> make_path_recorder(bool records_path, const Shape& shape) {
  return records_path ? std::optional(PathRecorder(shape.get_parameter_count())) : std::nullopt;
}

/// Converts the snapshots in `recorder` to iterates in original units. Returns an empty path
/// without a recorder.
template <class Converter>
std::vector<Waypoint> extract_path(const std::optional<PathRecorder>& recorder,
                                   const Converter& to_original_units) {
  std::vector<Waypoint> path;
  if (!recorder) return path;
  for (const PathRecorder::Snapshot& snapshot : recorder->snapshots)
    path.push_back({snapshot.step, to_original_units(snapshot.theta), snapshot.value});
  return path;
}

/// The indices of the columns that are all zeros, or are constant in a model with an intercept.
std::vector<std::size_t> find_constant_features(const Problem& problem);

/// Appends `note` to the message of a fit that converged.
void add_convergence_note(const std::string& note, Report& report);

/// The settings of the default solver.
struct OptimumSettings {
  double tolerance = default_tolerance;
  std::int64_t max_iterations = default_max_iterations;
  bool computes_singular_values = false;
  bool records_path = false;
  /// If set, it replaces the start, and is moved from. The problem must have no bounds and no L1
  /// penalty.
  KnownHessian* known_hessian = nullptr;
};

inline OptimumSettings make_default_solver_settings(const Options& options) {
  return {options.tol.value_or(default_tolerance),
          options.max_iter.value_or(default_max_iterations), options.singular_values,
          should_record_path(options)};
}

/// The default solver: Newton, L-BFGS or Newton-CG. `start` may be empty.
Solution find_optimum(const Problem& problem, const OptimumSettings& settings,
                      const Equations& start = {}, const Monitor& monitor = {});

/// Fits `problem` with `options.solver`, which must be set, as must the seed. First estimates
/// Huber's epsilon and cross-validates the penalty, if `options` leaves them unset.
Solution solve(Problem problem, const Options& options, const Monitor& monitor);

}  // namespace gradfit::solver
